#include "transport/net/transport_server.h"

#include <algorithm>

#include <boost/asio/ip/v6_only.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

constexpr int accepts_per_turn = 64;
constexpr std::uint16_t first_unprivileged_port = 1024;

std::string advice(error_code error, const ListenOptions& listen) {
  if (error == asio::error::address_in_use) {
    const std::string tried = listen.port_retries > 0 ? fmt::format(", as are the next {}", listen.port_retries) : "";
    return fmt::format("{}; {}", tried, listen.advice_if_taken);
  }
  if (error == asio::error::access_denied) return "; a port below 1024 needs privileges";
  if (error == boost::system::errc::address_not_available || error == asio::error::address_family_not_supported) {
    return fmt::format("; it is not an address of this machine, so set {} to one that is, or to 0.0.0.0",
                       listen.host_key);
  }
  return "";
}

}  // namespace

TransportServer::TransportServer(IoThreads& threads, const ListenOptions& listen, const SocketOptions& sockets)
    : threads_(threads), acceptor_(threads.first()->get_executor()), pause_(threads.first()->get_executor()) {
  error_code error;
  std::vector<tcp::endpoint> endpoints = resolve(listen.host, listen.port, error);
  if (error) {
    throw RpcError(ErrorCode::io_error,
                   fmt::format("cannot resolve {} to listen on it: {}; set {} to an address of this machine",
                               quote(listen.host), error.message(), listen.host_key));
  }
  std::stable_partition(endpoints.begin(), endpoints.end(),
                        [](const tcp::endpoint& endpoint) { return endpoint.address().is_v4(); });
  for (tcp::endpoint endpoint : endpoints) {
    error = bind(endpoint, listen, sockets);
    for (int retry = 0; retry < listen.port_retries && error == asio::error::address_in_use; ++retry) {
      if (listen.port != 0)
        endpoint.port(endpoint.port() == UINT16_MAX ? first_unprivileged_port : endpoint.port() + 1);
      error = bind(endpoint, listen, sockets);
    }
    if (!error) return;
    if (error == asio::error::address_in_use) break;
  }
  throw RpcError(ErrorCode::io_error, fmt::format("cannot listen on {} port {}: {}{}", quote(listen.host), listen.port,
                                                  error.message(), advice(error, listen)));
}

error_code TransportServer::bind(const tcp::endpoint& endpoint, const ListenOptions& listen,
                                 const SocketOptions& sockets) {
  error_code error;
  acceptor_.close(error);
  const int descriptor = open_socket(endpoint.protocol(), sockets, error);
  if (!error) adopt(acceptor_, endpoint.protocol(), descriptor, error);
  if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error && endpoint.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false), error);
  if (!error) acceptor_.bind(endpoint, error);
  if (!error) acceptor_.listen(listen.backlog > 0 ? listen.backlog : tcp::acceptor::max_listen_connections, error);
  if (!error) bound_ = acceptor_.local_endpoint(error);
  return error;
}

void TransportServer::start(Serve serve, OnShortage on_shortage) {
  serve_ = std::move(serve);
  on_shortage_ = std::move(on_shortage);
  threads_.first()->post([this] { accept(); });
}

void TransportServer::stop() {
  threads_.first()->post([this] {
    close_for_all(acceptor_);
    pause_.cancel();
  });
}

void TransportServer::accept() {
  if (!acceptor_.is_open()) return;
  for (int turn = 0; turn < accepts_per_turn; ++turn) {
    const int descriptor = ::accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (descriptor < 0 && errno == EAGAIN) break;
    if (descriptor < 0 && (errno == ECONNABORTED || errno == EINTR)) continue;
    if (descriptor < 0) return pause(last_error());
    const IoContextPtr& io = threads_.next();
    Socket socket(io->get_executor());
    error_code error;
    adopt(socket, bound_.protocol(), descriptor, error);
    if (error) return pause(error);
    serve_(io, std::move(socket));
  }
  acceptor_.async_wait(tcp::acceptor::wait_read, [this](error_code) { accept(); });
}

// The machine is short of descriptors or memory. Trying again at once would spin.
void TransportServer::pause(error_code cause) {
  const bool has_room =
      on_shortage_(fmt::format("cannot accept connections on port {} for now: {}", port(), cause.message()));
  pause_.expires_after(has_room ? 5ms : 100ms);
  pause_.async_wait([this](error_code) { accept(); });
}

}  // namespace rpcenv
