// `rpcenv driver`: sets up the scheduler and its executors, and waits for the end of the job.
#include "driver/driver.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "driver/executor_group.h"
#include "driver/job_end.h"
#include "driver/scheduler.h"
#include "os/limits.h"
#include "os/shell.h"
#include "os/whole_file.h"

namespace program {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

bool uses_ssh(const DriverOptions& options) { return !options.ssh.empty() || options.ssh_file; }

bool expects_others(const DriverOptions& options, const rpcenv::RpcConf& conf) {
  const bool starts_own = options.local_executors > 0 || uses_ssh(options);
  return !starts_own || options.port || options.address_file || conf.port != 0 || !conf.host.empty() ||
         !conf.bind_address.empty();
}

rpcenv::RpcConf load_conf(const DriverOptions& options, const CommonOptions& common) {
  rpcenv::RpcConf conf = common.load(job_defaults("driver", "driver"));
  if (options.host) conf.host = *options.host;
  if (options.bind || options.host) conf.bind_address = options.bind.value_or("");
  if (options.port) {
    conf.port = *options.port;
    conf.port_max_retries = 0;
  }
  conf.shutdown_timeout = std::min<rpcenv::RpcConf::Duration>(conf.shutdown_timeout, 2s);  // For a frozen executor.
  return conf;
}

rpcenv::RpcConf resolve_conf(const rpcenv::RpcConf& conf, const DriverOptions& options, const CommonOptions& common) {
  rpcenv::RpcConf resolved = conf.resolved();  // Once, as the secret's file may be a pipe.
  common.check_status_host(resolved);
  if (!is_secured(resolved) && !expects_others(options, conf)) resolved.secret = rpcenv::make_secret();
  resolved = common.secured_for_job(resolved);
  if (!is_secured(resolved) && uses_ssh(options))
    throw UsageError("executors over ssh need a secret, so leave out --insecure");
  // Each executor chooses its own.
  resolved.dispatcher_threads = conf.dispatcher_threads;
  resolved.io_threads = conf.io_threads;
  return resolved;
}

std::vector<Job::File> serve_files(rpcenv::RpcEnv& env, const std::vector<std::string>& paths) {
  std::vector<Job::File> files;
  for (const fs::path path : paths) {
    checked(::access(path.c_str(), R_OK), "ship " + path.native());
    if (!fs::is_regular_file(path))
      throw std::runtime_error("cannot ship " + path.native() + ": it is not a regular file");
    const std::string uri_path = env.file_server().add_file(path).substr(env.address()->to_spark_url().size());
    if (std::ranges::find(files, uri_path, &Job::File::path) == files.end())
      files.push_back({path.filename(), uri_path});
  }
  return files;
}

// It goes with the driver, lest it send executors to a dead port. One that another driver has written since stays.
struct AddressFile : WholeFile {
  AddressFile(const std::string& name, std::string text) : WholeFile(name), url(std::move(text)) { write(url + '\n'); }
  ~AddressFile() {
    if (std::string found; std::ifstream(target()) >> found && found == url) ::unlink(target().c_str());
  }

  const std::string url;
};

std::string how_to_join(const rpcenv::RpcConf& resolved, const std::string& url, bool insecure) {
  const bool has_secret = !resolved.secret.empty();
  const std::string_view given = has_secret              ? ", as this user or with the same secret,"
                                 : *resolved.ssl_enabled ? ", with its certificates,"
                                                         : "";
  return "waiting for an executor; start one" + std::string(given) + " with: rpcenv executor --driver " +
         (url.find('[') == std::string::npos ? url : "'" + url + "'") + (insecure ? " --insecure" : "");
}

std::vector<std::string> with_values(std::vector<std::string> variables) {
  for (std::string& variable : variables) {
    if (variable.empty() || variable.starts_with('='))
      throw UsageError("--env: expected NAME or NAME=VALUE, not '" + variable + "'");
    if (variable.find('=') != std::string::npos) continue;
    const char* value = std::getenv(variable.c_str());  // NOLINT(concurrency-mt-unsafe): there is one thread yet
    if (value == nullptr) throw UsageError("--env: " + variable + " is not set");
    variable.append("=").append(value);
  }
  return variables;
}

Job job_of(const DriverOptions& options) {
  const std::string shell = options.shell.value_or(find_in_path("bash").empty() ? "sh" : "bash");
  return {.name = options.tasks == "-" ? "Job" : "Job " + shortened(fs::path(options.tasks).filename().native()),
          .shell = shell == "sh" || shell == "/bin/sh" ? "" : shell,
          .working_folder = options.working_folder.empty() ? fs::path() : fs::absolute(options.working_folder),
          .variables = with_values(options.variables),
          .task_timeout = options.task_timeout,
          .retries = static_cast<std::size_t>(options.retries),
          .max_failures = options.max_failures};
}

// `read_more` is called when `feed` has more.
void wait_for_end(ExitWaiter& exit_waiter, const TaskFeed& feed, const std::function<void()>& read_more,
                  const Scheduler& scheduler, const Printer& printer, const ExecutorGroup& executors,
                  ProgressDisplay display) {
  for (;; display.show(scheduler.progress())) {
    const bool is_ticking = display.is_on() || !feed.has_ended();
    switch (
        exit_waiter.wait(is_ticking ? std::optional(100ms) : std::nullopt, feed.awaited(printer.printed_weight()))) {
      case ExitWaiter::Event::decided:
        return;
      case ExitWaiter::Event::interrupted:
        return exit_waiter.decide(1);
      case ExitWaiter::Event::suspended:
        executors.signal_local(SIGTSTP);
        ExitWaiter::suspend();
        executors.signal_local(SIGCONT);
        break;
      case ExitWaiter::Event::output_closed:
        return exit_waiter.decide(1, "standard output was closed, so the job is stopped");
      case ExitWaiter::Event::input:
        try {
          read_more();
        } catch (const std::exception& error) {
          return exit_waiter.decide(1, error.what());
        }
        break;
      case ExitWaiter::Event::drain:
      case ExitWaiter::Event::tick:
        break;
    }
  }
}

}  // namespace

int run_driver(const DriverOptions& options, const CommonOptions& common) {
  const rpcenv::RpcConf conf = load_conf(options, common);
  const rpcenv::RpcConf resolved = resolve_conf(conf, options, common);
  Job job = job_of(options);
  TaskFeed feed(options.tasks);

  raise_descriptor_limit();
  ExitWaiter exit_waiter(ExitWaiter::Watch::output);
  Console console;
  Spool spool;
  std::unique_ptr<JobLog> log;
  std::optional<Printer> printer;
  ExecutorGroup executors(executor_launchers(options), console);
  rpcenv::RpcEnv env(resolved);
  const std::string url = env.address()->to_spark_url();
  if (const auto& status = env.status_address()) console.say("the status page is at http://" + status->host_port());
  job.files = serve_files(env, options.files);
  // A task for an executor that has just gone is taken back with the rest of its tasks.
  env.on_dead_letter([](const rpcenv::DeadLetter& /*letter*/) {});

  // This late, so that a driver that cannot start leaves no log in the way of the next try.
  std::optional<AddressFile> address_file;
  if (options.address_file) address_file.emplace(*options.address_file, url);
  if (options.job_log) log = std::make_unique<JobLog>(*options.job_log, options.resume || options.resume_failed);
  printer.emplace(options.unordered ? Printer::Order::of_ends : Printer::Order::of_tasks, spool, log.get(), console,
                  exit_waiter);

  const auto on_news = [&](const std::string& news) { console.say(news); };
  const auto on_halt = [&](const std::string& why) { exit_waiter.decide(1, why); };
  const auto on_idle = [&executors, &console, on_halt, advice = how_to_join(resolved, url, common.insecure),
                        others = expects_others(options, conf)] {
    if (executors.any_left()) return;
    others ? console.say(advice) : on_halt("every executor has gone, and no other is expected");
  };
  const auto scheduler =
      std::make_shared<Scheduler>(env, job, spool, *printer, Scheduler::Events{on_news, on_idle, on_halt});
  env.setup_endpoint(scheduler_name, scheduler);
  const auto read_more = [&] {
    std::deque<Task> tasks = feed.take(log.get(), options.resume_failed);
    const bool are_first = !tasks.empty() && !executors.has_started();
    scheduler->add(std::move(tasks), feed.has_ended());
    if (!are_first) return;
    executors.start(env, [scheduler] { scheduler->check_idle(); });
    scheduler->check_idle();
  };
  if (feed.has_ended()) read_more();
  if (address_file) address_file->commit();

  wait_for_end(exit_waiter, feed, read_more, *scheduler, *printer, executors, {console, options.progress});
  scheduler->halt();
  address_file.reset();
  env.shutdown();
  executors.stop();
  const bool is_stuck = !await_printer(*printer, exit_waiter, console, log != nullptr);
  env.await_termination();
  const int status = report({exit_waiter.verdict(), scheduler->progress(), printer->abandon(), log != nullptr,
                             feed.skipped(), log ? log->changed() : 0},
                            console);
  if (is_stuck) std::_Exit(status);
  return status;
}

}  // namespace program
