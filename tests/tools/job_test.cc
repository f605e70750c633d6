#include "tests/tools/job.h"

#include <algorithm>
#include <map>

#include "tests/support/certificates.h"
#include "tests/support/proxy.h"

namespace test {
namespace {

using namespace std::string_literals;

TEST_F(Job, PrintsOutputInTaskOrderByteForByteAndOneSummary) {
  const auto result =
      run_tasks("until [ -e done ]; do sleep 0.01; done; printf 'a\\0b'\necho 'ü $x'; echo warned >&2; touch done\n");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.output, "a\0bü $x\n"s);
  EXPECT_TRUE(result.errors.starts_with("warned\nrpcenv: 2 tasks ran on 2 executors in ")) << result.errors;
  EXPECT_EQ(std::ranges::count(result.errors, '\n'), 2);
}

TEST_F(Job, ReadsTasksHoweverTheyWereSaved) {
  EXPECT_EQ(run_tasks("\xEF\xBB\xBF"
                      "echo a\r\n\r\n  # note\r\n \t\r\necho b #c\recho c")
                .output,
            "a\nb\nc\n");
  EXPECT_EQ(run(folder, "echo 'echo piped; cat' | rpcenv driver --tasks - --local-executors 1").output, "piped\n");
  EXPECT_EQ(run_tasks("# nothing\n", "").status, 0);
}

TEST_F(Job, NamesATaskFileThatIsMissingOrBinary) {
  folder.write("long", std::string(200'000, 'x'));
  for (const std::string file : {"missing", "/bin/sh", "/dev/zero", "/tmp", "long"}) {
    const auto result = run(folder, "exec rpcenv driver --local-executors 1 --tasks " + file);
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(has_all(result.errors, {file}));
  }
}

TEST_F(Job, ReportsFailedTasksByLineRunsThemOnceAndGoesOn) {
  const auto result = run_tasks(
      "# note\necho once >> runs; echo partial; exit 3\nkill -9 $$\necho slow; sleep 100\n-x \x1b[2J\necho last\n",
      "--local-executors 2 --task-timeout 2s");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.output, "partial\nslow\nlast\n");
  EXPECT_TRUE(
      has_all(result.errors, {"line 2 failed, exit status 3", "line 3 failed, killed by signal 9",
                              "line 4 failed, timed out after 2s", "line 5 failed, exit status 127", "4 failed"}));
  EXPECT_FALSE(has_all(result.errors, {"\x1b"}));
  EXPECT_EQ(folder.read("runs"), "once\n");
}

TEST_F(Job, TellsAFailureAtOnceAndOnceAndKeepsTheOutputInOrder) {
  const auto result =
      run_tasks("until grep -q failed said; do sleep 0.01; done; echo one\necho two; echo why >&2; false\n",
                "--local-executors 2 2> said");
  EXPECT_EQ(result.output, "one\ntwo\n");
  EXPECT_EQ(run(folder, "cut -d , -f 1 said | head -n -1").output, "why\nrpcenv: the task on line 2 failed\n");
}

TEST_F(Job, StartsEachTaskWhenItsLineComesAndStopsAtABadOne) {
  const auto piped = [&](const std::string& last) {
    return run(folder, "rm -f out; (echo echo one; until [ -s out ]; do sleep 0.01; done; " + last +
                           ") | rpcenv driver --tasks - --local-executors 1 > out");
  };
  EXPECT_EQ(piped("printf 'echo '; sleep 0.1; printf two").status, 0);
  EXPECT_EQ(folder.read("out"), "one\ntwo\n");
  EXPECT_EQ(piped("true").status, 0);
  const auto bad = piped(R"(echo 'echo $$ > pids; sleep 100'; until [ -s pids ]; do sleep 0.01; done; printf '\na\0')");
  EXPECT_EQ(std::tuple(folder.read("out"), bad.status), std::tuple("one\n", 1));
  EXPECT_TRUE(has_all(bad.errors, {"standard input, line 4: the file is binary", "stopped after 1 of 2 tasks"}));
  EXPECT_TRUE(all_end("pids"));
}

TEST_F(Job, HoldsBackAnEndlessProducerAndGoesOnWhenThereIsRoom) {
  // 32 MiB hold 335 of these, and the pipe one more. Their output waits for the first task.
  folder.write("line", "echo " + std::string(100'000, ' ') + "x\n");
  Process driver(folder,
                 "(echo 'until [ -e go ]; do sleep 0.1; done'; while cat line; do echo >> written; done) | "
                 "rpcenv driver --tasks - --local-executors 1 --cores 2 --address-file address | head -n 400 | wc -l");
  lines_of("written", 330);
  EXPECT_TRUE(
      eventually([&] { return has_all(run(folder, "rpcenv stats $(cat address)").output, {"running 1, waiting 0"}); }));
  EXPECT_LT(lines_of("written", 1).size(), 340);
  folder.write("go", "");
  EXPECT_EQ(driver.wait().output, "400\n");
}

TEST_F(Job, PassesLargeOutputThatMustWaitItsTurn) {
  folder.write("tasks", "until [ -e done ]; do sleep 0.01; done; echo first\nseq 8000000; touch done\n");
  const auto result =
      run(folder, "rpcenv driver --tasks tasks --local-executors 2 --conf spark.rpc.message.maxSize=1 | cksum");
  EXPECT_EQ(result.output, run(folder, "(echo first; seq 8000000) | cksum").output);
}

TEST_F(Job, TwoThousandTasksSurviveAnExecutorThatIsKilledMidway) {
  std::string tasks;
  std::string expected;
  for (int i = 0; i < 2000; ++i) {
    tasks += "echo " + std::to_string(i) +
             (i == 1000 ? "; mkdir killed 2>/dev/null && kill -9 $PPID && sleep 100; echo again\n" : "\n");
    expected += std::to_string(i) + (i == 1000 ? "\nagain\n" : "\n");
  }
  const auto result = run_tasks(tasks, "--local-executors 4 --cores 2");
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_TRUE(result.output == expected);
  EXPECT_TRUE(has_all(result.errors, {"SIGKILL", "run again"}));
}

TEST_F(Job, TaskFailsAfterFourLostAttemptsAndPrintsNothingOfThem) {
  const auto result = run_tasks("seq 200000; echo >> attempts; kill -9 $PPID; sleep 100\necho other\n",
                                "--local-executors 5 --cores 1");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.output, "other\n");
  EXPECT_EQ(folder.read("attempts"), "\n\n\n\n");
  EXPECT_TRUE(has_all(result.errors, {"line 1 failed", "4 attempts"}));
}

TEST_F(Job, ALocalExecutorThatDiesIsReplaced) {
  for (const std::string signal : {"KILL", "TERM"}) {
    const auto result =
        run_tasks("s=" + signal + "; mkdir $s && kill -$s $PPID && sleep 100; echo again\n", "--local-executors 1");
    EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("again\n", 0)) << result.errors;
    EXPECT_TRUE(has_all(result.errors, {"another takes its place"}));
  }
}

TEST_F(Job, FailsWhenItsOwnExecutorsAreGoneAndItExpectsNoOthers) {
  const auto result = run_tasks("kill $PPID; sleep 100\n");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has_all(result.errors, {"every executor has gone"}));
}

TEST_F(Job, AMissingFolderStopsThatExecutorAndFailsNoTask) {
  Process driver = start_driver("echo $PWD $NAME; ls\n", "--wd work --env NAME=value --local-executors 1");
  const std::string error = "cannot enter " + folder / "work" + " (--wd): No such file";
  ASSERT_TRUE(eventually([&] {
    return has_all(driver.errors(), {error, "waiting for an executor"});
  })) << driver.errors();
  const auto early = start_executor("early").wait();
  EXPECT_TRUE(early.status == 1 && has_all(early.errors, {error})) << early.errors;
  folder.write("work/input", "");
  EXPECT_EQ(start_executor("late").wait().status, 0);
  const auto result = driver.wait();
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple(folder / "work" + " value\ninput\n", 0));
  EXPECT_EQ(result.errors.find(error), result.errors.rfind(error));
}

TEST_F(Job, NamesABadHostOrVariable) {
  folder.write("hosts", "fine\n0/none\n");
  folder.write("empty", "# none\n");
  const std::map<std::string, std::string> refusals{{"--ssh=-oProxyCommand=false", "'-oProxyCommand=false' is not"},
                                                    {"--ssh 8/", "'8/' is not"},
                                                    {"--ssh x/y", "'x/y' is not"},
                                                    {"--ssh-file hosts", "hosts, line 2"},
                                                    {"--ssh-file empty", "names no host"},
                                                    {"--ssh a --port 0 --insecure", "need a secret"},
                                                    {"--env NOT_SET", "NOT_SET is not set"},
                                                    {"--env =x", "expected NAME"}};
  folder.write("tasks", "true\n");
  for (const auto& [flags, text] : refusals) {
    const auto result = run(folder, "RPCENV_SSH=false rpcenv driver --tasks tasks " + flags);
    EXPECT_TRUE(result.status == 2 && has_all(result.errors, {text})) << flags << ": " << result.errors;
  }
  EXPECT_EQ(run_tasks("echo here\n", "--ssh 2/:").output, "here\n");
}

TEST_F(Job, WaitsForAnExecutorAndSaysHowToStartOne) {
  Process driver = start_driver("echo $EXECUTOR\n");
  const std::string command = "rpcenv executor --driver " + first_line_of("address");
  EXPECT_TRUE(eventually([&] { return has_all(driver.errors(), {"waiting", command}); }));
  const auto executor = start_executor("late").wait();
  EXPECT_EQ(executor.status, 0);
  EXPECT_EQ(executor.output + executor.errors, "");
  EXPECT_EQ(driver.wait().output, "late\n");
}

TEST_F(Job, RemovesItsAddressFileUnlessAnotherDriverHasTakenThat) {
  EXPECT_EQ(run_tasks("test -s address\n", "--local-executors 1 --address-file address").status, 0);
  EXPECT_FALSE(std::filesystem::exists(folder / "address"));
  Process interrupted = start_driver("true\n");
  first_line_of("address");
  interrupted.signal(SIGINT);
  interrupted.wait();
  EXPECT_FALSE(std::filesystem::exists(folder / "address"));
  run_tasks("echo other > address\n", "--local-executors 1 --address-file address");
  EXPECT_EQ(folder.read("address"), "other\n");
}

TEST_F(Job, ExecutorMayStartFirstAndGivesUpAtTheLookUpTimeout) {
  const Port port;
  folder.write("address", port.address().to_spark_url() + '\n');
  Process patient = start_executor("early");
  const auto hasty = start_executor("hasty", "--conf spark.rpc.lookupTimeout=300ms").wait();
  EXPECT_EQ(hasty.status, 1);
  EXPECT_TRUE(has_all(hasty.errors, {"spark.rpc.lookupTimeout", port.address().host_port()}));
  EXPECT_EQ(run_tasks("echo $EXECUTOR\n", "--port " + std::to_string(port.number())).output, "early\n");
  EXPECT_EQ(patient.wait().status, 0);

  const Port taken;
  taken.listen();
  const auto refused = run_tasks("true\n", "--port " + std::to_string(taken.number()));
  EXPECT_EQ(refused.status, 1);
  EXPECT_TRUE(has_all(refused.errors, {"in use"}));
}

TEST_F(Job, SignalsAndAClosedOutputLeaveNoProcess) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    folder.write("pids", "");
    std::filesystem::remove(folder / "address");
    Process driver = start_driver(std::string(lasting_task) + "echo $PPID >> pids; " + std::string(lasting_task),
                                  "--local-executors 1 --cores 1");
    Process executor = start_executor("other");
    lines_of("pids", 5);
    driver.signal(signal);
    EXPECT_EQ(driver.wait().status, signal == SIGKILL ? 137 : 1);
    EXPECT_EQ(executor.wait().status, signal == SIGKILL ? 1 : 0);
    EXPECT_TRUE(all_end("pids"));
  }
  folder.write("pids", "");
  folder.write("tasks", lasting_task);
  const auto result =
      run(folder, "rpcenv driver --tasks tasks --local-executors 1 | until [ -s pids ]; do sleep 0.01; done");
  EXPECT_TRUE(has_all(result.errors, {"standard output was closed"}));
  EXPECT_TRUE(all_end("pids"));
}

TEST_F(Job, ASignalEndsADriverWhoseReaderDoesNotRead) {
  folder.write("tasks", "seq 1000000\n" + std::string(lasting_task));
  Process driver(folder, "mkfifo full && exec rpcenv driver --tasks tasks --local-executors 1 --cores 1 1<>full");
  lines_of("pids", 2);
  driver.signal(SIGTERM);
  EXPECT_EQ(driver.wait().status, 1);
  EXPECT_TRUE(all_end("pids"));
}

TEST_F(Job, TasksGroupEndsWithItsShellAndWithItsExecutor) {
  EXPECT_EQ(run_tasks("sleep 100 & echo $! >> pids\n").status, 1);
  EXPECT_TRUE(all_end("pids"));
  folder.write("shipped", "");
  const Process driver = start_driver("echo $RPCENV_FILES > where; " + std::string(lasting_task), "--files shipped");
  const Process executor = start_executor("doomed");
  lines_of("pids", 3);
  executor.signal(SIGKILL);
  EXPECT_TRUE(all_end("pids"));
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(first_line_of("where")); }));
}

TEST_F(Job, TaskInheritsTheEnvironmentAndNothingElse) {
  folder.write(
      "tasks",
      "echo $KEPT ${RPCENV_SECRET-none}; pwd\nls /proc/$$/fd; true\ngrep -E 'Sig(Blk|Ign)' /proc/self/status | cut "
      "-f2 | cut -c10-\n"
      "[ $(cut -d' ' -f5 /proc/$$/stat) = $$ ] && ! grep -q sixteen /proc/$PPID/cmdline\n");
  const auto result = run(folder,
                          "trap '' QUIT; KEPT=yes RPCENV_SECRET=sixteen-bytes-or-more rpcenv driver --tasks tasks "
                          "--local-executors 1 7<tasks");
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_EQ(result.output, "yes none\n" + folder.path().native() + "\n0\n1\n2\n0000000\n0000000\n");
}

TEST_F(Job, FrozenExecutorsTasksMoveOn) {
  const auto result =
      run_tasks("if mkdir first; then echo $PPID >> pids; kill -STOP $PPID; " +
                    std::string(lasting_task.substr(0, lasting_task.size() - 1)) + "; fi 2>/dev/null; echo moved\n",
                "--local-executors 2 --conf spark.rpc.livenessTimeout=2s");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.output, "moved\n");
  EXPECT_TRUE(has_all(result.errors, {"silent for 2s"}));
  EXPECT_TRUE(all_end("pids"));
}

TEST_F(Job, ExecutorOfAFrozenDriverStopsItsTasksAndFails) {
  const Process driver = start_driver(lasting_task);
  Process executor = start_executor("left", "--conf spark.rpc.livenessTimeout=1s");
  lines_of("pids", 2);
  driver.signal(SIGSTOP);
  const auto result = executor.wait();
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has_all(result.errors, {"silent for 1s"}));
  EXPECT_TRUE(all_end("pids"));
}

TEST_F(Job, PausedDriverReadsItsSocketsBeforeItJudges) {
  Process driver =
      start_driver("echo >> runs; until [ -e go ]; do sleep 0.01; done\n", "--conf spark.rpc.livenessTimeout=1s");
  Process executor = start_executor("steady");
  lines_of("runs", 1);
  driver.signal(SIGSTOP);
  std::this_thread::sleep_for(2s);  // The pause itself.
  driver.signal(SIGCONT);
  folder.write("go", "");
  EXPECT_EQ(executor.wait().status, 0);
  EXPECT_FALSE(has_all(driver.wait().errors, {"has gone"}));
}

TEST_F(Job, ShipsFilesIntoAPrivateFolderThatIsRemoved) {
  folder.write("in/a b.txt", "data\n");
  std::filesystem::permissions(folder.write("run.sh", "#!/bin/sh\ncat \"$RPCENV_FILES/a b.txt\"\n"),
                               std::filesystem::perms::owner_all);
  const auto result = run_tasks("$RPCENV_FILES/run.sh; stat -c %a $RPCENV_FILES; echo $RPCENV_FILES > where\n",
                                "--local-executors 1 --files 'run.sh,in/a b.txt,run.sh'");
  EXPECT_EQ(result.output, "data\n700\n");
  EXPECT_FALSE(std::filesystem::exists(first_line_of("where")));
  for (const std::string file : {"missing", "in"})
    EXPECT_TRUE(has_all(run_tasks("true\n", "--files " + file).errors, {"cannot ship " + file}));
}

TEST_F(Job, ShowsAProgressBarOnlyOnATerminal) {
  folder.write("tasks", "true\nuntil grep -q 1/2 screen; do sleep 0.01; done\n");
  EXPECT_EQ(run(folder, "script -qefc 'rpcenv driver --tasks tasks --local-executors 1' screen").status, 0);
  EXPECT_TRUE(has_all(folder.read("screen"), {"[############............] 1/2", "\r\x1b[Krpcenv: 2 tasks ran"}));
}

TEST_F(Job, WithASecretARelaySeesNoneOfItsText) {
  folder.write("secret", run(folder, "rpcenv secret").output);
  const std::string flag = "--conf spark.authenticate.secret.file=secret";
  Process driver = start_driver("echo confidential\n", flag);
  Proxy proxy(rpcenv::RpcAddress::parse(first_line_of("address")).port());
  proxy.record();
  folder.write("address", proxy.address().to_spark_url() + '\n');
  EXPECT_TRUE(has_all(start_executor("open", "--insecure").wait().errors, {"uses TLS"}));
  EXPECT_EQ(run(folder, "RPCENV_SECRET=$(cat secret) rpcenv executor --driver $(cat address)").status, 0);
  EXPECT_EQ(driver.wait().output, "confidential\n");
  EXPECT_FALSE(has_all(proxy.recorded(), {"confidential"}));
}

TEST_F(Job, ByDefaultAdmitsOnlyItsOwnUsersProcesses) {
  Process driver = start_driver("echo $EXECUTOR\n");
  const std::string url = first_line_of("address");
  const Folder other_home;
  for (const char* command : {"executor --insecure --driver ", "ping ", "executor --driver "})
    EXPECT_EQ(run(other_home, "rpcenv " + (command + url)).status, 1) << command;
  EXPECT_EQ(run(folder, "stat -c %a .rpcenv.secret").output, "600\n");
  EXPECT_EQ(run(folder, "rpcenv ping " + url).status, 0);
  EXPECT_EQ(start_executor("own").wait().status, 0);
  EXPECT_EQ(driver.wait().output, "own\n");

  const auto exposed = run(folder, "chmod 640 .rpcenv.secret; rpcenv executor --driver " + url);
  EXPECT_TRUE(has_all(exposed.errors, {"other users may use", ".rpcenv.secret"}));
}

TEST_F(Job, ThatIsOpenGetsNoExecutorByDefaultButAnswersAPing) {
  const Process driver = start_driver("touch ran\n", "--insecure");
  const auto refused = start_executor("careful").wait();
  EXPECT_TRUE(has_all(refused.errors, {"does not use TLS"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "ran"));
  EXPECT_TRUE(has_all(run(folder, "rpcenv stats $(cat address)").output, {"refused handshakes: 1\n"}));
}

TEST_F(Job, OfOnlyLocalExecutorsIsClosedToOthers) {
  // The executor's one socket leads to the driver.
  const auto result = run_tasks(
      R"(socket=$(readlink /proc/$PPID/fd/* | sed -n 's/socket:\[\(.*\)]/\1/p'); )"
      R"(rpcenv ping spark://127.0.0.1:$((0x$(awk -v s=$socket '$10 == s { print substr($3, 10) }' /proc/net/tcp))))"
      "\n");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has_all(result.errors, {"the peer uses TLS"}));
}

TEST_F(Job, LocalExecutorsInheritSettingsAndCertificates) {
  folder.write("conf", with_certificate({.cluster_name = "a b", .ssl_need_client_auth = true}, "node").to_properties());
  EXPECT_EQ(run_tasks("echo secured\n", "--local-executors 1 --properties-file conf").output, "secured\n");
}

}  // namespace
}  // namespace test
