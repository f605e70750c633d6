// `rpcenv executor`: finds the driver, fetches its files, registers, and runs tasks until the driver has gone.
#include "executor/executor.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <thread>

#include <boost/asio/ip/host_name.hpp>
#include <boost/asio/post.hpp>

#include <rpcenv/workers.h>

#include "executor/task_runner.h"
#include "os/console.h"
#include "os/exit_waiter.h"
#include "os/limits.h"

namespace program {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

fs::path make_private_folder() {
  std::string path = fs::absolute(temporary_folder() / "rpcenv-files-XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) throw_errno("make a folder in " + temporary_folder().native());
  return path;
}

void fetch(rpcenv::RpcEnv& env, const std::string& uri, const fs::path& target) {
  rpcenv::FileChannel channel = env.open_channel(uri);
  const int descriptor =
      ::open(target.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, channel.is_executable() ? 0777 : 0666);
  const Descriptor file(checked(descriptor, "create " + target.native()));
  std::string buffer(std::size_t{256} << 10U, '\0');
  while (const std::size_t bytes = channel.read(std::as_writable_bytes(std::span(buffer)))) {
    write_all(file, std::string_view(buffer).substr(0, bytes), target.native());
  }
}

// As many of `wanted` as there are descriptors for.
int affordable_slots(int wanted) {
  constexpr std::size_t other_descriptors = 32;
  const std::size_t limit = descriptor_limit();
  const std::size_t most =
      std::max<std::size_t>((limit - std::min(limit, other_descriptors)) / Slots::descriptors_each, 1);
  if (std::cmp_less_equal(wanted, most)) return wanted;
  Console().say("this executor has " + count_of(most, "slot") + " and not " + std::to_string(wanted) +
                ", since it may open only " + std::to_string(limit) + " files (see ulimit -Hn)");
  return static_cast<int>(most);
}

/// Its `on_start` joins the job, on a thread of its own, so it may block. Its only peer is the driver.
class Executor final : public rpcenv::IsolatedThreadSafeRpcEndpoint {
 public:
  Executor(rpcenv::RpcEnv& env, rpcenv::RpcAddress driver, std::string id, int cores, ExitWaiter& exit_waiter)
      : IsolatedThreadSafeRpcEndpoint(env),
        driver_(std::move(driver)),
        id_(std::move(id)),
        cores_(cores),
        exit_waiter_(exit_waiter) {
    set_slow_handler_time({});
  }

  void on_start() override {
    try {
      join();
    } catch (const std::exception&) {
      end("cannot join the driver", rpcenv::RpcError::from(std::current_exception()));
    }
  }

  void on_disconnected(const rpcenv::Peer& /*driver*/, const rpcenv::RpcError& why) override {
    end("the driver has gone", why);
  }

  void on_stopping() override {
    exit_waiter_.decide(0);
    abandon_tasks();
  }

  // Any thread may call these.

  void abandon_tasks() {
    const std::lock_guard lock(mutex_);
    if (runner_) runner_->abandon_tasks();
  }

  /// Gives the driver the reason with a disconnect, so that it blames none of the tasks.
  void leave(const std::string& why) {
    abandon_tasks();
    for (const rpcenv::PeerStats& driver : env().stats().peers) env().disconnect(driver.peer, why);
  }

  /// Takes no more tasks, and leaves when it has none.
  void drain() {
    if (const std::lock_guard lock(mutex_); !runner_) return exit_waiter_.decide(0);
    boost::asio::post(executor(), [this] {
      is_draining_ = true;
      scheduler_.ask(rpcenv::make_message<DrainExecutor>(), [](const std::exception_ptr& error, const auto& /*reply*/) {
        if (error && rpcenv::RpcError::from(error).code() == rpcenv::ErrorCode::no_handler)
          Console().say("this executor goes on, since only a driver of rpcenv 0.3 or later can drain it");
      });
    });
  }

  void suspend() {
    const std::lock_guard lock(mutex_);
    runner_ ? runner_->suspend_tasks(ExitWaiter::suspend) : ExitWaiter::suspend();
  }

 private:
  void join() {
    scheduler_ = env().setup_endpoint_ref(driver_, scheduler_name, rpcenv::AskOptions().wait_for_peer());
    const auto job = scheduler_.ask_sync(
        rpcenv::make_message<RetrieveJobConfig>([](auto request) { request.setAppliesEnvironment(true); }));
    const Shell shell(job->getShell());
    const fs::path folder = job->getFiles().size() == 0 ? fs::path() : make_private_folder();
    guardian_.emplace(folder);
    for (const auto file : job->getFiles()) {
      fetch(env(), driver_.to_spark_url() + file.getPath().cStr(), folder / fs::path(file.getName().cStr()).filename());
    }
    const auto give_up = [this](const std::string& why) {
      exit_waiter_.decide(1, "this executor cannot go on: " + why);
    };
    TaskRunner::Options options{static_cast<std::size_t>(cores_), shell, folder,
                                job->getWorkingFolder().cStr(),   {},    give_up};
    for (const auto variable : job->getVariables()) options.variables.emplace_back(variable);
    std::unique_lock lock(mutex_);
    runner_ = std::make_shared<TaskRunner>(env(), std::move(options), scheduler_, *guardian_);
    lock.unlock();
    const auto runner = env().setup_endpoint("TaskRunner", runner_);
    scheduler_.ask_sync(rpcenv::make_message<RegisterExecutor>([&](RegisterExecutor::Builder request) {
      request.setId(id_);
      request.setCores(cores_);
      runner.write_to(request.initRunner());
    }));
  }

  void end(const std::string& what, const rpcenv::RpcError& why) {
    using enum rpcenv::ErrorCode;
    const bool is_done =
        why.code() == peer_stopped || why.code() == endpoint_stopped || (is_draining_ && why.code() == disconnected);
    is_done ? exit_waiter_.decide(0) : exit_waiter_.decide(1, with_limit_named(what + ": " + why.what()));
  }

  const rpcenv::RpcAddress driver_;
  const std::string id_;
  const int cores_;
  ExitWaiter& exit_waiter_;
  rpcenv::RpcEndpointRef scheduler_;
  bool is_draining_ = false;
  std::optional<Guardian> guardian_;
  std::mutex mutex_;  // For other threads, which read `runner_`.
  std::shared_ptr<TaskRunner> runner_;
};

void set_role(rpcenv::RpcConf& conf) {
  conf.name =
      "executor " + as_utf8(shortened(conf.executor_id));  // So that the driver's peers and its tasks go by one name.
  conf.client_mode = true;
  conf.shutdown_timeout =
      std::min<rpcenv::RpcConf::Duration>(conf.shutdown_timeout, 200ms);  // Nothing needs to be flushed.
}

std::shared_ptr<Executor> start_executor(rpcenv::RpcEnv& env, const rpcenv::RpcAddress& driver, const std::string& id,
                                         std::optional<int> cores, ExitWaiter& exit_waiter) {
  // The driver runs a task again unless all of its output has arrived.
  env.on_dead_letter([](const rpcenv::DeadLetter& /*letter*/) {});
  auto executor = std::make_shared<Executor>(env, driver, id, affordable_slots(cores.value_or(rpcenv::usable_cores())),
                                             exit_waiter);
  env.setup_endpoint("Executor", executor);
  return executor;
}

// Returns once its env has ended.
void follow(Executor& executor, ExitWaiter& exit_waiter) {
  for (ExitWaiter::Event event{}; (event = exit_waiter.wait(std::nullopt)) != ExitWaiter::Event::decided;) {
    if (event == ExitWaiter::Event::interrupted) exit_waiter.decide(1);
    if (event == ExitWaiter::Event::suspended) executor.suspend();
    if (event == ExitWaiter::Event::drain) executor.drain();
  }
  const std::string last_words = exit_waiter.verdict().last_words;
  last_words.empty() ? executor.abandon_tasks() : executor.leave(last_words);
  executor.env().shutdown();
  executor.env().await_termination();
}

}  // namespace

int run_executor(const rpcenv::RpcAddress& driver, std::optional<int> cores, const CommonOptions& common) {
  const std::string process = boost::asio::ip::host_name() + ':' + std::to_string(::getpid());
  rpcenv::RpcConf conf = common.load(job_defaults("executor", process));
  set_role(conf);
  conf = conf.resolved();
  common.check_status_host(conf);
  conf = common.secured_for_job(conf);

  raise_descriptor_limit();
  ExitWaiter exit_waiter(ExitWaiter::Watch::drain_signal);
  rpcenv::RpcEnv env(conf);
  if (const auto& status = env.status_address()) Console().say("the status page is at http://" + status->host_port());
  follow(*start_executor(env, driver, conf.executor_id, cores, exit_waiter), exit_waiter);
  const auto [status, last_words] = exit_waiter.verdict();
  if (!last_words.empty()) Console().say(last_words);
  return status;
}

int run_drivers_own_executor(std::optional<int> cores) {
  raise_descriptor_limit();
  ExitWaiter exit_waiter(ExitWaiter::Watch::drain_signal);
  std::string id;
  static std::jthread follower;  // The exit waits for it, and so for the tasks' end.
  rpcenv::run_if_worker(
      [&](rpcenv::RpcEnv& env, const rpcenv::WorkerInfo& me) {
        auto executor = start_executor(env, *me.driver_ref(scheduler_name).address(), id, cores, exit_waiter);
        follower = std::jthread([&exit_waiter, executor = std::move(executor)] { follow(*executor, exit_waiter); });
      },
      [&](rpcenv::RpcConf& conf) {
        id = conf.executor_id;
        set_role(conf);
      });
  throw UsageError("--driver is required");
}

}  // namespace program
