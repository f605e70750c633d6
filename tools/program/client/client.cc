#include "client/client.h"

namespace program {
namespace {

using namespace std::chrono_literals;

rpcenv::RpcConf client_conf(const std::string& command, const std::vector<rpcenv::RpcAddress>& targets,
                            std::chrono::nanoseconds timeout, std::chrono::nanoseconds flush_time,
                            const CommonOptions& common) {
  rpcenv::RpcConf conf = common.load({.name = command, .client_mode = true, .shutdown_timeout = flush_time});
  conf.status_port.reset();  // A settings file is likely to be that of the env in question.
  conf.ask_timeout = timeout;
  conf = conf.resolved();
  for (const rpcenv::RpcAddress& target : targets)
    common.check_safe(conf, target.host(), CommonOptions::Verify::server);
  return conf;
}

}  // namespace

Client::Client(const std::string& command, const std::vector<rpcenv::RpcAddress>& targets,
               std::chrono::nanoseconds timeout, const CommonOptions& common, std::chrono::nanoseconds flush_time)
    : env(client_conf(command, targets, timeout, flush_time, common)), timeout_(timeout) {}

std::chrono::nanoseconds Client::time_left() {
  const auto now = std::chrono::steady_clock::now();
  if (!began_) began_ = now;
  return std::max<std::chrono::nanoseconds>(timeout_ - (now - *began_), 1ms);
}

}  // namespace program
