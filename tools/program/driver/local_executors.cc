#include "driver/local_executors.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include <boost/algorithm/hex.hpp>

#include "common/settings.h"

namespace program {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> arguments_for(const std::string& id, int cores, const LocalExecutors::Options& options) {
  std::vector<std::string> arguments{"rpcenv",  "executor",           "--driver", options.driver.to_spark_url(),
                                     "--cores", std::to_string(cores)};
  if (options.insecure) arguments.emplace_back("--insecure");
  rpcenv::RpcConf conf = options.conf;
  conf.executor_id = id;
  conf.client_mode = true;
  conf.advertised_port = 0;
  conf.status_port.reset();
  for (const auto& [key, value] : conf.settings()) {
    if (!key.starts_with("spark.driver.")) arguments.insert(arguments.end(), {"--conf", (key + '=').append(value)});
  }
  return arguments;
}

}  // namespace

void LocalExecutors::start(const Options& options) {
  std::vector<std::string> environment = own_environment();
  const auto pass = [&](const std::string& variable, const std::string& value) {
    if (!value.empty()) environment.push_back(variable + '=' + value);
  };
  pass(encoded_secret_variable, boost::algorithm::hex(options.conf.secret));
  pass(password_variable, options.conf.ssl_private_key_password);
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const auto end_with_driver = [driver = ::getpid()] {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() != driver) ::_exit(1);
  };

  const int share = rpcenv::usable_cores();
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < options.count; ++i) {
    const int cores = options.cores.value_or(std::max(1, share / options.count + (i < share % options.count ? 1 : 0)));
    const std::string id = "local-" + std::to_string(::getpid()) + '-' + std::to_string(i + 1);
    children_.try_emplace(
        id, Child::Command{
                program, arguments_for(id, cores, options), environment, {-1, -1, STDERR_FILENO}, end_with_driver});
  }
}

std::vector<std::string> LocalExecutors::reap() {
  std::vector<std::string> ends;
  const std::lock_guard lock(mutex_);
  for (auto next = children_.begin(); next != children_.end();) {
    auto& [id, child] = *next++;
    if (!child.has_ended_within(0ms)) continue;
    ends.push_back("executor " + id + " has ended, " + child.reap().value_or("exit status 0"));
    children_.erase(std::prev(next));
  }
  return ends;
}

bool LocalExecutors::any_left() const {
  const std::lock_guard lock(mutex_);
  return !children_.empty();
}

void LocalExecutors::kill(const std::string& id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = children_.find(id); found != children_.end()) found->second.signal_group(SIGKILL);
}

void LocalExecutors::signal_all(int number) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, child] : children_) child.signal_group(number);
}

void LocalExecutors::stop() {
  for (const int number : {SIGTERM, SIGCONT}) signal_all(number);
  const std::lock_guard lock(mutex_);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (const auto& [id, child] : children_) {
    child.has_ended_within(std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now()));
  }
  children_.clear();
}

}  // namespace program
