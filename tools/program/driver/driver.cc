// `rpcenv driver`: sets up the scheduler and its executors, and waits for the end of the job.
#include "driver/driver.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "driver/job_end.h"
#include "driver/local_executors.h"
#include "driver/scheduler.h"
#include "os/limits.h"
#include "os/shell.h"
#include "os/whole_file.h"

namespace program {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

bool expects_others(const DriverOptions& options, const rpcenv::RpcConf& conf) {
  return options.local_executors == 0 || options.port || options.address_file || conf.port != 0 || !conf.host.empty() ||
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
  // Read once, as the file may be a pipe, and passed on to local executors.
  rpcenv::RpcConf resolved = conf.resolved();
  common.check_status_host(resolved);
  if (!is_secured(resolved) && !expects_others(options, conf)) resolved.secret = rpcenv::make_secret();
  resolved = common.secured_for_job(resolved);
  conf.secret = resolved.secret;
  conf.secret_file = conf.driver_secret_file = conf.executor_secret_file = {};
  for (const auto member : {&rpcenv::RpcConf::ssl_private_key, &rpcenv::RpcConf::ssl_private_key_password,
                            &rpcenv::RpcConf::ssl_cert_chain, &rpcenv::RpcConf::ssl_trusted_certificates}) {
    conf.*member = resolved.*member;
  }
  conf.ssl_need_client_auth = resolved.ssl_need_client_auth;
  conf.general_ssl.clear();
  return conf;
}

// The advertised address may lead here only from outside, but it is the one that a certificate names.
rpcenv::RpcAddress address_for_children(const rpcenv::RpcConf& resolved, const rpcenv::RpcAddress& advertised) {
  const int port = resolved.advertised_port != 0 ? resolved.port : advertised.port();
  if (*resolved.ssl_enabled) return {advertised.host(), port};
  if (resolved.bind_address == "0.0.0.0" || resolved.bind_address == "::") return {"127.0.0.1", port};
  return {resolved.bind_address, port};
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

std::string how_to_join(const rpcenv::RpcConf& resolved, const std::string& url, bool insecure) {
  const bool has_secret = !resolved.secret.empty();
  const std::string_view given = has_secret              ? ", as this user or with the same secret,"
                                 : *resolved.ssl_enabled ? ", with its certificates,"
                                                         : "";
  return "waiting for an executor; start one" + std::string(given) + " with: rpcenv executor --driver " +
         (url.find('[') == std::string::npos ? url : "'" + url + "'") + (insecure ? " --insecure" : "");
}

Job read_job(const DriverOptions& options) {
  const std::string shell = options.shell.value_or(find_in_path("bash").empty() ? "sh" : "bash");
  return {.tasks = read_tasks(options.tasks),
          .shell = shell == "sh" || shell == "/bin/sh" ? "" : shell,
          .task_timeout = options.task_timeout,
          .retries = static_cast<std::size_t>(options.retries),
          .max_failures = options.max_failures};
}

// Fills `job.to_run`, and returns how many failed tasks it leaves out. `log` may be null.
std::size_t choose_tasks(Job& job, const JobLog* log, bool runs_failed) {
  std::size_t skipped_failed = 0;
  for (std::size_t task = 0; task < job.tasks.size(); ++task) {
    const JobLog::State state = log != nullptr ? log->state_of(task) : JobLog::State::absent;
    if (state == JobLog::State::failed && !runs_failed) {
      ++skipped_failed;
    } else if (state != JobLog::State::succeeded) {
      job.to_run.push_back(task);
    }
  }
  return skipped_failed;
}

void wait_for_end(ExitWaiter& exit_waiter, Scheduler& scheduler, LocalExecutors& children, Console& console,
                  ProgressDisplay display) {
  for (;;) {
    switch (exit_waiter.wait(display.period())) {
      case ExitWaiter::Event::decided:
        return;
      case ExitWaiter::Event::interrupted:
        return exit_waiter.decide(1);
      case ExitWaiter::Event::suspended:
        children.signal_all(SIGTSTP);
        ExitWaiter::suspend();
        children.signal_all(SIGCONT);
        break;
      case ExitWaiter::Event::output_closed:
        return exit_waiter.decide(1, "standard output was closed, so the job is stopped");
      case ExitWaiter::Event::child_ended:
        for (const std::string& end : children.reap()) console.say(end);
        scheduler.check_idle();
        break;
      case ExitWaiter::Event::tick:
        if (display.period()) display.show(scheduler.progress());
    }
  }
}

}  // namespace

int run_driver(const DriverOptions& options, const CommonOptions& common) {
  const rpcenv::RpcConf conf = load_conf(options, common);
  const rpcenv::RpcConf resolved = conf.resolved();
  Job job = read_job(options);

  raise_descriptor_limit();
  ExitWaiter exit_waiter(ExitWaiter::Watch::children_and_output);
  Console console;
  Spool spool;
  std::unique_ptr<JobLog> log;
  std::optional<Printer> printer;
  LocalExecutors children;
  rpcenv::RpcEnv env(resolved);
  const std::string url = env.address()->to_spark_url();
  if (const auto& status = env.status_address()) console.say("the status page is at http://" + status->host_port());
  job.files = serve_files(env, options.files);
  // A task for an executor that has just gone is taken back with the rest of its tasks.
  env.on_dead_letter([](const rpcenv::DeadLetter& /*letter*/) {});

  // This late, so that a driver that cannot start leaves no log in the way of the next try.
  std::optional<WholeFile> address_file;
  if (options.address_file) address_file.emplace(*options.address_file).write(url + '\n');
  if (options.job_log)
    log = std::make_unique<JobLog>(*options.job_log, options.resume || options.resume_failed, job.tasks);
  const std::size_t skipped_failed = choose_tasks(job, log.get(), options.resume_failed);
  printer.emplace(job, options.unordered ? Printer::Order::of_ends : Printer::Order::of_tasks, spool, log.get(),
                  console, exit_waiter);

  const auto on_executor_lost = [&](const std::string& id, const rpcenv::RpcError& why) {
    console.say("executor " + id + " has gone, and its tasks will run again: " + why.what());
    if (why.code() == rpcenv::ErrorCode::peer_lost) children.kill(id);  // If it is only frozen, its tasks are not.
  };
  const auto on_halt = [&](const std::string& why) { exit_waiter.decide(1, why); };
  const auto on_idle = [&children, &console, on_halt, advice = how_to_join(resolved, url, common.insecure),
                        others = expects_others(options, conf)] {
    if (children.any_left()) return;
    others ? console.say(advice) : on_halt("every executor has gone, and no other is expected");
  };
  const auto scheduler =
      std::make_shared<Scheduler>(env, job, spool, *printer, Scheduler::Events{on_executor_lost, on_idle, on_halt});
  env.setup_endpoint(scheduler_name, scheduler);
  if (address_file) address_file->commit();
  if (!job.to_run.empty()) {
    children.start({options.local_executors, options.cores, address_for_children(resolved, *env.address()), conf,
                    common.insecure});
  }
  scheduler->check_idle();

  wait_for_end(exit_waiter, *scheduler, children, console, {console, options.progress});
  scheduler->halt();
  env.shutdown();
  children.stop();
  const bool is_stuck = !await_printer(*printer, exit_waiter, console, log != nullptr);
  env.await_termination();
  const int status = report({exit_waiter.verdict(), scheduler->progress(), printer->abandon(), log != nullptr,
                             job.tasks.size() - job.to_run.size(), skipped_failed},
                            console);
  if (is_stuck) std::_Exit(status);
  return status;
}

}  // namespace program
