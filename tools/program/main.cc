// The command line of the `rpcenv` program.
#include <csignal>
#include <functional>
#include <iostream>

#include <CLI/CLI.hpp>
#include <glog/logging.h>

#include <rpcenv/launcher.h>
#include <rpcenv/rpc_error.h>

#include "bench/bench.h"
#include "client/commands.h"
#include "driver/driver.h"
#include "executor/executor.h"
#include "os/console.h"
#include "os/limits.h"
#include "os/system.h"

namespace program {
namespace {

constexpr int most_tries = 1'000'000'000;

std::chrono::nanoseconds duration_of(const std::string& flag, const std::string& text) try {
  const auto duration = rpcenv::parse_duration(text);
  if (duration.count() > 0 && duration < std::chrono::years(100)) return duration;
  throw UsageError(flag + ": expected a duration above zero and below 100 years, not '" + text + "'");
} catch (const rpcenv::RpcError& error) {
  throw UsageError(flag + ": " + error.what());
}

template <typename Address>
Address address_of(const std::string& url) try {
  return Address::parse(url);
} catch (const rpcenv::RpcError& error) {
  throw UsageError(error.what());
}

// An endpoint's URL names its env too.
rpcenv::RpcAddress env_address_of(const std::string& url) {
  if (url.find('@') == std::string::npos) return address_of<rpcenv::RpcAddress>(url);
  const auto addresses = address_of<rpcenv::RpcEndpointAddress>(url).addresses();
  if (addresses.size() != 1) throw UsageError("expected the address of one env, not '" + url + "'");
  return addresses.front();
}

rpcenv::Headers headers_of(const std::vector<std::string>& arguments) {
  rpcenv::Headers headers;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    if (equals == std::string::npos) throw UsageError("--header: expected NAME=VALUE, not '" + argument + "'");
    if (!headers.emplace(argument.substr(0, equals), argument.substr(equals + 1)).second)
      throw UsageError("--header: '" + argument.substr(0, equals) + "' is given twice");
  }
  return headers;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "rpcenv " + std::string(rpcenv::version()));
    app_.footer("Example:\n  rpcenv driver --tasks tasks.txt --local-executors 2");
    app_.require_subcommand(0, 1);
    add_driver();
    add_executor();
    add_inspection("ping", "Print an env's name, version and round trip", run_ping);
    add_inspection("stats", "Print what an env's endpoints and peers are doing, troubled ones first", run_stats);
    add_inspection("ls", "List an env's endpoints, with the messages that each handles", run_ls);
    add_call("ask", "Ask an endpoint, and print its reply, or a stream's items and reply", run_ask)
        .add_option("--reply-schema", call_.reply_schema, "The file with the reply's type, if it is another")
        ->type_name("FILE.capnp")
        ->check(CLI::ExistingFile.description(""));
    add_call("send", "Send an endpoint a one-way message", run_send);
    add_get();
    add_small_commands();
    add_bench();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    if (!chosen_)
      throw UsageError("name a command: driver, executor, ping, stats, ls, ask, send, get, conf, secret or bench");
    common_.take_secrets();
    return chosen_();
  }

 private:
  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& summary, const std::string& example,
                std::function<int()> action) {
    CLI::App& command = *parent.add_subcommand(name, summary);
    command.footer("Example:\n  " + example);
    command.callback([this, action = std::move(action)] { chosen_ = action; });
    const std::string group = "Settings";
    command.add_option("--conf", common_.conf, "One setting; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false)
        ->group(group);
    command.add_option("--properties-file", common_.properties_file, "Settings, as in spark-defaults.conf")
        ->type_name("FILE")
        ->group(group);
    command.add_flag("--insecure", common_.insecure, "Use no secret unless one is given, even beyond loopback")
        ->group(group);
    return command;
  }

  void add_driver() {
    CLI::App& command = add(app_, "driver", "Run shell commands on executors, and print their output in order",
                            "rpcenv driver --tasks tasks.txt --local-executors 2", [this] {
                              if (timeout_) driver_.task_timeout = duration_of("--task-timeout", *timeout_);
                              driver_.cores = cores_;
                              return run_driver(driver_, common_);
                            });
    command.add_option("--tasks", driver_.tasks, "One command per line, or - for standard input")
        ->type_name("FILE")
        ->required();
    command.add_option("--local-executors", driver_.local_executors, "How many executors to start on this machine")
        ->check(CLI::Range(0, most_slots));
    command
        .add_option("-S,--ssh", driver_.ssh,
                    "Start an executor on each of these hosts, as [SLOTS/][USER@]HOST[:PORT]; ':' is this machine")
        ->type_name("A,B")
        ->delimiter(',');
    command.add_option("--ssh-file", driver_.ssh_file, "More such hosts, one to a line")->type_name("FILE");
    command
        .add_option("--ssh-program", driver_.ssh_program,
                    "rpcenv on those hosts; by default at our own path, or else in PATH")
        ->type_name("PATH");
    command
        .add_option("--cores", cores_,
                    "Tasks at once on each of those; by default they divide their machine's CPU share")
        ->check(CLI::Range(1, most_slots));
    command.add_option("--wd", driver_.working_folder, "The tasks' working folder on every executor")
        ->type_name("FOLDER");
    command.add_option("--env", driver_.variables, "Give the tasks this variable; may be repeated")
        ->type_name("NAME[=VALUE]")
        ->allow_extra_args(false);
    command.add_option("--task-timeout", timeout_, "A task fails after this long, such as 90s or 2h")
        ->type_name("DURATION");
    command.add_option("--files", driver_.files, "Files that tasks find in $RPCENV_FILES")
        ->type_name("A,B")
        ->delimiter(',');
    const CLI::Validator is_named(
        [](const std::string& text) { return text.empty() || text == "-" ? "expected the name of a file" : ""; }, "");
    command.add_option("--shell", driver_.shell, "Runs the tasks; by default bash if the driver has it, and else sh")
        ->type_name("PATH")
        ->check(is_named);
    auto* log = command.add_option("--joblog", driver_.job_log, "Records each finished task, as GNU parallel does")
                    ->type_name("FILE")
                    ->check(is_named);
    command.add_flag("--resume", driver_.resume, "Skip the tasks that are in that log")->needs(log);
    command.add_flag("--resume-failed", driver_.resume_failed, "Skip only those that succeeded")->needs(log);
    command
        .add_option("--retries", driver_.retries,
                    "Try a failed task N more times; GNU parallel's N is the tries in all")
        ->type_name("N")
        ->check(CLI::Range(0, most_tries));
    command.add_option("--max-failures", driver_.max_failures, "Stop the job after this many failed tasks")
        ->check(CLI::Range(1, most_tries));
    command.add_flag("--unordered", driver_.unordered, "Print each task's output when it ends");
    command.add_flag("--progress", driver_.progress, "With no terminal, say now and then how far the job is");
    command.add_option("--port", driver_.port, "Listen on this port, or fail; by default the system picks one")
        ->check(CLI::Range(0, 65535));
    command.add_option("--host", driver_.host, "The host to advertise, and to listen on; by default 127.0.0.1")
        ->type_name("HOST");
    command.add_option("--bind", driver_.bind, "Listen here instead")->type_name("ADDRESS");
    command.add_option("--address-file", driver_.address_file, "Gets the driver's URL once it listens")
        ->type_name("FILE");
  }

  void add_executor() {
    CLI::App& command = add(
        app_, "executor", "Run the tasks of a driver; SIGUSR1 makes it finish those it has and leave",
        "rpcenv executor --driver spark://127.0.0.1:7077 --cores 4", [this] {
          return url_.empty() ? run_drivers_own_executor(cores_) : run_executor(env_address_of(url_), cores_, common_);
        });
    command.add_option("--driver", url_, "The driver, which may start later")->type_name("spark://HOST:PORT");
    command.add_flag(std::string(rpcenv::worker_argument))->group("");
    command.add_option("--cores", cores_, "Tasks at once; by default the CPU share")->check(CLI::Range(1, most_slots));
  }

  std::chrono::nanoseconds timeout() const { return duration_of("--timeout", timeout_.value_or("10s")); }

  void add_inspection(const std::string& name, const std::string& summary, decltype(&run_ping) run) {
    CLI::App& command = add(app_, name, summary, "rpcenv " + name + " spark://127.0.0.1:7077", [this, run] {
      return run({env_address_of(url_), timeout(), as_json_}, common_);
    });
    command.add_option("url", url_, "The env")->type_name("spark://[NAME@]HOST:PORT")->required();
    command.add_option("--timeout", timeout_, "By default 10s")->type_name("DURATION");
    command.add_flag("--json", as_json_, "Print JSON");
  }

  CLI::App& add_call(const std::string& name, const std::string& summary, decltype(&run_ask) run) {
    const std::string start = "rpcenv " + name + " spark://scheduler@127.0.0.1:7077 ";
    const std::string examples =
        start + R"(--schema job.capnp --type Status '{"task": 7}')" + "\n  echo world | " + start + "--method greet";
    CLI::App& command = add(app_, name, summary, examples, [this, run] {
      call_.timeout = timeout();
      call_.has_own_timeout = timeout_.has_value();
      call_.headers = headers_of(headers_);
      return run(address_of<rpcenv::RpcEndpointAddress>(url_), call_, common_);
    });
    command.add_option("url", url_, "The endpoint")->type_name("spark://NAME@HOST:PORT")->required();
    auto* schema = command.add_option("--schema", call_.schema, "The file with the message's type")
                       ->type_name("FILE.capnp")
                       ->check(CLI::ExistingFile.description(""));
    schema->needs(command.add_option("--type", call_.type, "Its struct, such as Register or Job.Status")
                      ->type_name("NAME")
                      ->needs(schema));
    command.add_option("message", call_.json, "The message, or - for standard input; by default {}")
        ->type_name("JSON")
        ->needs(schema);
    command.add_option("-I,--import-path", call_.import_folders, "Where its imports are; may be repeated")
        ->type_name("FOLDER")
        ->allow_extra_args(false)
        ->check(CLI::ExistingDirectory.description(""));
    command.add_option("--method", call_.method, "With no schema: send standard input as Bytes for this method")
        ->type_name("NAME")
        ->excludes(schema);
    command.add_option("--header", headers_, "A header for the call; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    command.add_flag("--json", call_.errors_as_json, "Print a failure as JSON, on standard error");
    command.add_option("--timeout", timeout_, "By default 10s")->type_name("DURATION");
    return command;
  }

  void add_get() {
    CLI::App& command = add(app_, "get", "Fetch a file that an env serves",
                            "rpcenv get spark://127.0.0.1:7077/files/data.csv -o data.csv",
                            [this] { return run_get(url_, output_, timeout(), common_); });
    command.add_option("uri", url_, "The file")->type_name("spark://HOST:PORT/PATH")->required();
    command.add_option("-o,--output", output_, "Gets it, whole or not at all; by default standard output")
        ->type_name("FILE");
    command.add_option("--timeout", timeout_, "For a time in which no byte comes; by default 10s")
        ->type_name("DURATION");
  }

  void add_small_commands() {
    add(app_, "conf", "Print the settings in effect", "rpcenv conf --properties-file spark-defaults.conf", [this] {
      // A client needs no key of its own, and this command does not know which it is to be.
      rpcenv::RpcConf conf = common_.load({});
      conf.client_mode = !conf.ssl_trusted_certificates.empty() && conf.ssl_private_key.empty();
      std::cout << conf.to_properties();
      return 0;
    });
    add(app_, "secret", "Print a fresh random secret", "export RPCENV_SECRET=$(rpcenv secret)", [this] {
      common_.load({});
      std::cout << rpcenv::make_secret() << '\n';
      return 0;
    });
  }

  void add_bench() {
    CLI::App& bench = *app_.add_subcommand("bench", "Measure the library on loopback");
    bench.require_subcommand(1)->footer("Example:\n  rpcenv bench load 7077 ask 64 1 2");
    CLI::App& serve = add(bench, "serve", "Echo until standard input closes", "rpcenv bench serve 7077",
                          [this] { return run_bench_serve(load_.port, common_); });
    CLI::App& load = add(bench, "load", "Warm up, measure, and print the result as JSON",
                         "rpcenv bench load 7077 ask 64 64 2", [this] { return run_bench_load(load_, common_); });
    for (CLI::App* command : {&serve, &load})
      command->add_option("port", load_.port, "On 127.0.0.1")->required()->check(CLI::Range(1, 65535));
    load.add_option("kind", load_.kind, "Asks, or one-way messages")->required()->check(CLI::IsMember({"ask", "send"}));
    load.add_option("bytes", load_.bytes, "In each message")->required()->check(CLI::Range(0, (1 << 29) - 1));
    load.add_option("window", load_.window, "Asks in flight, or sends between counts")
        ->required()
        ->check(CLI::Range(1, 10'000'000));
    load.add_option("seconds", load_.seconds, "How long to measure")->required()->check(CLI::Range(0.001, 86400.0));
    load.add_option("pause_us", load_.pause_us, "Microseconds to sleep after each reply")
        ->check(CLI::Range(0, 60'000'000));
  }

  CLI::App app_{"Named endpoints that ask and send across hosts, and a driver and executors that use them", "rpcenv"};
  std::function<int()> chosen_;
  CommonOptions common_;
  DriverOptions driver_;
  LoadOptions load_;
  CallOptions call_;
  std::vector<std::string> headers_;
  std::string url_;
  std::string output_ = "-";
  bool as_json_ = false;
  std::optional<int> cores_;
  std::optional<std::string> timeout_;
};

}  // namespace
}  // namespace program

int main(int argc, char** argv) {
  using program::Console;
  try {
    program::tidy_inherited_descriptors();
    for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);  // The write then fails, and is reported.
    FLAGS_logtostderr = true;
    google::InitGoogleLogging(argv[0]);
    const int status = program::CommandLine().run(argc, argv);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const program::UsageError& error) {
    Console().say(std::string(error.what()) + " (see --help)");
    return 2;
  } catch (...) {
    Console().say(program::with_limit_named(rpcenv::RpcError::from(std::current_exception()).what()));
    return 1;
  }
}
