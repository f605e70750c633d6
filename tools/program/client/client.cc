#include "client/client.h"

#include <algorithm>
#include <array>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "common/user_secret.h"

namespace program {
namespace {

using namespace std::chrono_literals;

// An open env speaks first, and one with TLS waits. So a connection that says nothing and ends tells them apart, where
// a handshake of the wrong kind would leave a warning in the env's log.
bool is_open(const rpcenv::RpcAddress& address, std::chrono::nanoseconds timeout) {
  using boost::asio::ip::tcp;
  using boost::system::error_code;
  boost::asio::io_context io;
  tcp::socket socket(io);
  std::array<char, 1024> greeting{};
  bool has_spoken = false;
  error_code ignored;
  const auto endpoints = tcp::resolver(io).resolve(address.host(), std::to_string(address.port()), ignored);
  boost::asio::async_connect(socket, endpoints, [&](error_code /*error*/, const tcp::endpoint& /*chosen*/) {
    socket.shutdown(tcp::socket::shutdown_send, ignored);
    socket.async_read_some(boost::asio::buffer(greeting),
                           [&](error_code /*error*/, std::size_t bytes) { has_spoken = bytes > 0; });
  });
  io.run_for(timeout);
  return has_spoken;
}

rpcenv::RpcConf client_conf(const std::string& command, const std::vector<rpcenv::RpcAddress>& targets,
                            std::chrono::nanoseconds timeout, std::chrono::nanoseconds flush_time,
                            const CommonOptions& common) {
  rpcenv::RpcConf conf = common.load({.name = command, .client_mode = true, .shutdown_timeout = flush_time});
  conf.status_port.reset();  // A settings file is likely to be that of the env in question.
  conf.ask_timeout = timeout;
  conf = conf.resolved();
  if (common.insecure || is_secured(conf)) return conf;

  const auto remote = std::ranges::find_if_not(targets, &rpcenv::RpcAddress::is_loopback);
  const bool is_local = remote == targets.end();
  if (std::error_code ignored; !exists(user_secret_file(), ignored)) {
    if (is_local) return conf;
    throw std::runtime_error("refusing to dial " + remote->host() +
                             " without a secret or certificates: give its secret in " + secret_variable +
                             " or ~/.rpcenv.secret (`rpcenv secret` makes one), or pass --insecure");
  }
  const auto patience = std::min<std::chrono::nanoseconds>(timeout / 4, 2s);
  if (is_local && std::ranges::any_of(targets, [&](const auto& target) { return is_open(target, patience); }))
    return conf;
  conf.secret_file = make_user_secret_file();
  return conf.resolved();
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
