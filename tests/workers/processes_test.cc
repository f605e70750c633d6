// Groups of real processes, here and over ssh, and what can befall them.
#include <csignal>

#include <gmock/gmock.h>

#include <rpcenv/workers.h>

#include "tests/support/certificates.h"
#include "tests/support/probe.h"
#include "tests/workers/sshd.h"

namespace test {
namespace {

using rpcenv::Worker;
using rpcenv::WorkerGroup;

constexpr const char* worker_program = RPCENV_PROGRAM_DIR "/../tests/worker_program";
constexpr std::string_view awkward = R"( a 'b' "c" $HOME `id` \ ! * ; -x ü)";

class Processes : public testing::TestWithParam<std::string> {
 protected:
  Processes() {
    if (GetParam() == "Ssh") sshd.emplace();
  }
  ~Processes() override {
    group.reset();
    EXPECT_TRUE(eventually([&] { return processes_naming(folder.path()).empty(); }));
  }

  rpcenv::Launchers launch(std::size_t count, const rpcenv::Command& program) const {
    return sshd ? rpcenv::launch_ssh(Strings(count, "far"), program, sshd->ssh())
                : rpcenv::launch_local(count, program);
  }
  void start(std::size_t count, const RpcConf& conf = {.secret = rpcenv::make_secret()}) {
    group.emplace(driver.emplace(conf), launch(count, {worker_program, folder.path(), "serves"}),
                  rpcenv::WorkerOptions{
                      .on_left = [this](const Worker& /*worker*/, const RpcError& why) { departures.push(why); }});
    group->wait_sync(count, patience);
  }
  /// Befalls the one worker. Returns why it left, once it has ended and its successor answers.
  RpcError after(const std::function<void(const Worker&)>& fault) {
    const Worker old = group->members().at(0);
    fault(old);
    RpcError why = departures.next();
    if (sshd) sshd->link.stall(Proxy::to_client, false);
    group->wait_sync(1, patience);
    EXPECT_EQ(ask_text(group->members().at(0).ref("store"), "echo", "again"), "again");
    EXPECT_TRUE(eventually([&] { return !is_running(old.pid()); }));
    return why;
  }
  RpcError failure_of(const rpcenv::Command& program, std::chrono::nanoseconds join_timeout = patience) {
    RpcEnv env({.secret = rpcenv::make_secret()});
    const WorkerGroup doomed(env, launch(1, program), {.max_failures = 1, .join_timeout = join_timeout});
    return error_of([&] { doomed.wait_sync(1); });
  }
  Process start_driver(const std::string& mode, const std::string& redirection = "") const {
    return {folder, std::string("exec ") + worker_program + " $PWD driver " + mode +
                        (sshd ? " '" + sshd->ssh() + "' " : " ") + redirection};
  }
  static std::size_t count_of(const std::string& part, const std::string& text) {
    std::size_t count = 0;
    for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
    return count;
  }

  Folder folder;
  std::optional<Sshd> sshd;
  Queue<RpcError> departures;
  std::optional<RpcEnv> driver;
  std::optional<WorkerGroup> group;
};

TEST_P(Processes, JoinReachEachOtherAndTheDriversFilesAndEndCleanly) {
  for (const RpcConf& conf : {RpcConf{.cluster_name = "a b=c", .secret = std::string(" \n\0${x}%41 of any bytes ", 24)},
                              with_certificate({.ssl_need_client_auth = true}, "node")}) {
    start(2, conf);
    const std::vector<Worker> workers = group->members();
    workers[0].ref("store").ask_sync(
        rpcenv::make_message<Introduce>([&](auto out) { workers[1].ref("store").write_to(out.initRef()); }));
    EXPECT_EQ(ask_text(workers[1].ref("store"), "fetch", driver->file_server().add_file(folder.write("file", "data"))),
              "data");
    const std::string large = patterned_bytes(20 * mib);
    EXPECT_TRUE(ask_text(workers[0].ref("store"), "echo", large) == large);
    for (const char* file : {"/cmdline", "/environ"})
      EXPECT_FALSE(has_all(read_file("/proc/" + std::to_string(workers[0].pid()) + file), {"bytes"}));
    folder.write("stopped", "");
    group.reset();
    EXPECT_EQ(count_of("\n", folder.read("stopped")), 2);
    EXPECT_FALSE(is_running(workers[0].pid()) || is_running(workers[1].pid()));
  }
}

TEST_P(Processes, EndCleanlyAfterTheDriversEnvHasGone) {
  start(2);
  driver.reset();
  group.reset();
  EXPECT_EQ(count_of("\n", folder.read("stopped")), 2);
}

TEST_P(Processes, GetTheirPathAndArgumentsAsTheyWereGiven) {
  const std::string path = folder / awkward;
  std::filesystem::create_symlink(worker_program, path);
  const Strings arguments{path, folder.path(), "serves", std::string(awkward), "", "two\nlines"};
  group.emplace(driver.emplace(RpcConf{.secret = rpcenv::make_secret()}), launch(1, arguments));
  group->wait_sync(1, patience);
  for (std::size_t i = 0; i < arguments.size(); ++i)
    EXPECT_EQ(ask_text(group->members().at(0).ref("store"), "argument", std::to_string(i)), arguments[i]);
}

TEST_P(Processes, OneThatIsKilledOrTerminatedIsStartedAgain) {
  start(1);
  EXPECT_TRUE(
      is_error(after([](const Worker& worker) { ::kill(worker.pid(), SIGKILL); }), ErrorCode::peer_lost, {"SIGKILL"}));
  EXPECT_EQ(folder.read("stopped"), "");
  EXPECT_TRUE(is_error(after([](const Worker& worker) { ::kill(worker.pid(), SIGTERM); }), ErrorCode::peer_stopped,
                       {"exit status 0", "SIGTERM"}));
  EXPECT_NE(folder.read("stopped"), "");
}

TEST_P(Processes, OneThatIsFrozenIsKilledAndStartedAgain) {
  start(1, {.liveness_timeout = 2s, .secret = rpcenv::make_secret()});
  EXPECT_TRUE(is_error(after([](const Worker& worker) { ::kill(worker.pid(), SIGSTOP); }), ErrorCode::peer_lost,
                       {"was killed", "silent for 2s"}));
}

TEST_P(Processes, OneWhoseLinkIsCutEndsAndIsStartedAgain) {
  start(1, {.liveness_timeout = 2s, .secret = rpcenv::make_secret()});
  const auto cut = [&](const Worker& worker) { sshd ? sshd->link.cut() : worker.ref("store").send(bytes("cut")); };
  const std::string why = after(cut).what();
  EXPECT_THAT(why, testing::ContainsRegex(sshd ? "exit status 255.*(closed|reset|Broken)"
                                               : "lost its driver|connection closed"));
  if (!sshd) return;
  EXPECT_TRUE(
      has_all(after([&](const Worker& /*worker*/) { sshd->link.stall(Proxy::to_client); }).what(), {"silent for 2s"}));
}

TEST_P(Processes, OneThatCannotJoinFailsTheWaitWithTheCause) {
  const std::string here = folder.path();
  EXPECT_TRUE(
      is_error(failure_of({folder / "missing"}), ErrorCode::unreachable, {"exit status 127", folder / "missing"}));
  EXPECT_TRUE(has_all(failure_of({worker_program, here, "throws"}).what(), {"exit status 1", "no disk"}));
  EXPECT_TRUE(has_all(failure_of({worker_program, here, "crashes"}).what(), {"SIGUSR1", "last words"}));
  EXPECT_TRUE(has_all(failure_of({worker_program, here, "driver", "driver"}).what(), {"call rpcenv::run_if_worker"}));
}

TEST_P(Processes, OneThatNeverJoinsIsKilled) {
  EXPECT_TRUE(
      has_all(failure_of({worker_program, folder.path(), "hangs"}, 3s).what(), {"not connected within 3s", "licence"}));
  EXPECT_TRUE(
      has_all(failure_of({worker_program, folder.path(), "stalls"}, 3s).what(), {"not joined within 3s", "licence"}));
}

TEST_P(Processes, OneThatPrintsWithoutEndHoldsUpNobodyEvenIfNobodyReads) {
  for (const char* redirection : {"2> /dev/null", "2<> $(mkfifo full; echo full)"}) {
    const Process process = start_driver("prints", redirection);
    ASSERT_TRUE(eventually([&] { return count_of("\n", process.output()) == 2; }));
    EXPECT_EQ(count_of("not connected within 3s", process.output()), 2);
    EXPECT_TRUE(has_all(process.output(), {"and so on"}));
    EXPECT_LT(process.output().size(), 4000);
  }
}

TEST_P(Processes, TheirOutputComesInWholeLinesBehindTheirNames) {
  const Process process = start_driver("serves");
  ASSERT_TRUE(eventually([&] { return count_of(": the end\n", process.errors()) == 2; }));
  std::istringstream lines(process.errors());
  for (std::string line; std::getline(lines, line);) {
    EXPECT_THAT(line, testing::MatchesRegex("(local|a|b)#[01]: (x+|the end|Welcome!|no newline|Mind the quota)"));
    EXPECT_LT(line.size(), 4096);
  }
  EXPECT_EQ(count_of("x", process.errors()), 2 * 300 * 100);
}

TEST_P(Processes, NoneOutlivesADriverThatIsKilledWhateverStateItIsIn) {
  for (const std::string mode : {"serves", "stalls", "hangs"}) {
    const Process process = start_driver(mode);
    ASSERT_TRUE(eventually([&] {
      return mode == "serves" ? count_of("\n", process.output()) == 2
                              : processes_naming(folder.path().native() + '\0' + mode).size() >= (sshd ? 6 : 2);
    }));
    if (mode == "serves") ::kill(std::stoi(process.output()), SIGSTOP);
    process.signal(SIGKILL);
    EXPECT_TRUE(eventually([&] { return processes_naming(folder.path()).empty(); })) << mode;
  }
  EXPECT_NE(folder.read("stopped"), "");
}

TEST_P(Processes, ReplacingEachOfEightUnderLoadFailsNoAsk) {
  const auto load =
      std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(driver.emplace(RpcConf{.secret = rpcenv::make_secret()}));
  std::map<std::size_t, RpcEndpointRef> stores;
  std::atomic<int> answered = 0;
  std::atomic<int> under_way = 0;
  std::atomic<bool> is_over = false;
  const std::function<void(std::size_t)> ask = [&](std::size_t index) {
    ++under_way;
    stores.at(index).ask(bytes("echo", std::string(answered % 50 == 0 ? mib : 64, 'x')),
                         [&, index](const std::exception_ptr& error, const auto& /*reply*/) {
                           if (error) ADD_FAILURE() << RpcError::from(error).what();
                           ++answered;
                           if (!is_over && !error) ask(index);
                           --under_way;
                         });
  };
  load->receive_and_reply("start", [&](const auto& /*request*/, const Call& call) {
    group.emplace(*driver, launch(8, {worker_program, folder.path(), "serves"}),
                  rpcenv::WorkerOptions{.on_joined = [&](const Worker& worker) {
                    const bool is_first = stores.insert_or_assign(worker.index(), worker.ref("store")).second;
                    for (int i = 0; is_first && i < 4; ++i) ask(worker.index());
                  }});
    call.reply();
  });
  ask_text(driver->setup_endpoint("load", load), "start");
  group->wait_sync(8, patience);
  for (const Worker& old : group->members()) {
    const int before = answered;
    group->replace_sync(old, patience);
    EXPECT_FALSE(is_running(old.pid()));
    EXPECT_GT(answered, before);
  }
  is_over = true;
  EXPECT_TRUE(eventually([&] { return under_way == 0; }));
  EXPECT_EQ(count_of("\n", folder.read("stopped")), 8);
  driver.reset();
}

INSTANTIATE_TEST_SUITE_P(Workers, Processes, testing::Values("Local", "Ssh"),
                         [](const auto& info) { return info.param; });

TEST(Launchers, ThoseThatLeaveTheMachineNeedSecurityAndAHostIsNoOption) {
  RpcEnv open;
  for (const auto& launchers : {rpcenv::launch_ssh({"far"}, {}, "false"), rpcenv::launch_command(1, {"false"})})
    EXPECT_TRUE(fails([&] { WorkerGroup(open, launchers); }, ErrorCode::invalid_argument, {"secret or certificates"}));
  for (const char* host : {"-oProxyCommand=false", "", "a\nb"})
    EXPECT_TRUE(fails([&] { rpcenv::launch_ssh({host}); }, ErrorCode::invalid_argument, {"cannot be a host"}));
  RpcEnv client({.client_mode = true});
  EXPECT_TRUE(
      fails([&] { WorkerGroup(client, rpcenv::launch_local(1)); }, ErrorCode::invalid_argument, {"client mode"}));
}

TEST(Launchers, ACommandNeedOnlyRunItsArgumentsAndPassItsInputOn) {
  const Folder folder;
  RpcEnv driver({.secret = rpcenv::make_secret()});
  const rpcenv::Command program{worker_program, folder.path(), "serves"};
  {
    const WorkerGroup group(driver, rpcenv::launch_command(2, {"sh", "-c", R"("$@"; echo done)", "sh"}, program));
    group.wait_sync(2, patience);
    EXPECT_EQ(group.members().at(1).peer().name(), "sh#1");
  }
  EXPECT_EQ(std::ranges::count(folder.read("stopped"), '\n'), 2);
  const WorkerGroup deaf(driver, rpcenv::launch_command(1, {"sh", "-c", R"("$@" < /dev/null)", "sh"}, program),
                         {.max_failures = 1});
  EXPECT_TRUE(fails([&] { deaf.wait_sync(1); }, ErrorCode::unreachable, {"standard input"}));
}

TEST(OverSsh, MoreWorkersThanSshdAdmitsAtOnceAllJoinAtTheirFirstTry) {
  const Folder folder;
  const Sshd sshd;
  RpcEnv driver({.secret = rpcenv::make_secret()});
  const WorkerGroup group(driver,
                          rpcenv::launch_ssh(Strings(24, "far"), {worker_program, folder.path(), "serves"}, sshd.ssh()),
                          {.max_failures = 1});
  group.wait_sync(24, patience);
  EXPECT_EQ(group.members().size(), 24);
}

}  // namespace
}  // namespace test
