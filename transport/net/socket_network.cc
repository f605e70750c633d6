#include "transport/net/socket_network.h"

#include <atomic>
#include <optional>

#include "serialization/base/names.h"
#include "serialization/base/text.h"
#include "transport/net/connection.h"
#include "transport/net/transport_client.h"
#include "transport/net/transport_server.h"
#include "transport/peers/peer_table.h"

namespace rpcenv {
namespace {

class SocketNetwork final : public Network {
 public:
  SocketNetwork(const NetworkOptions& options, Warn warn)
      : options_(options),
        warn_(std::move(warn)),
        tls_(options.tls.security == Security::none ? nullptr : std::make_unique<TlsContext>(options.tls, warn_)),
        threads_("rpcenv-io", options.threads, options.poll) {
    if (options.listen) server_.emplace(threads_, *options.listen, options.sockets);
  }

  std::uint16_t port() const override { return server_ ? server_->port() : 0; }

  void start(PeerTable& table) override {
    client_.emplace(threads_, table, tls_.get(), options_.sockets, options_.connect_timeout);
    if (!server_) return;
    warn_of_listening_on(options_.listen->host);
    const auto serve = [this, &table](const IoContextPtr& io, Socket socket) {
      Connection::start(io, std::move(socket), table, tls_.get(), std::nullopt);
    };
    server_->start(serve, [this, &table](const std::string& warning) {
      warn_(warning);
      return table.evict_oldest_handshake();
    });
  }

  void dial(const RpcAddress& address) override {
    if (!address.is_loopback()) warn_if_open(fmt::format("dials {}", address.host_port()));
    client_->dial(address, options_.detour && options_.detour->address == address ? options_.detour->way : address);
  }

  std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) override {
    return make_alarm_on(threads_.first(), std::move(ring));
  }

  void stop_listening() override {
    if (server_) server_->stop();
  }

  void stop() override {
    if (client_) client_->stop();
    threads_.join();
    tls_.reset();  // The env may be destroyed after OpenSSL has cleaned up.
  }

 private:
  void warn_of_listening_on(const std::string& host) {
    if (!server_->is_on_loopback()) return warn_if_open(fmt::format("listens beyond loopback, on port {}", port()));
    if (is_loopback_host(host) || host.starts_with("localhost.")) return;
    warn_(
        fmt::format("{} resolves to a loopback address on this machine, so other hosts cannot connect; to "
                    "listen on every address, pass --bind 0.0.0.0 or set spark.driver.bindAddress",
                    quote(host)));
  }

  void warn_if_open(const std::string& action) {
    if (options_.tls.security != Security::none || has_warned_.exchange(true)) return;
    warn_(
        fmt::format("this env {}, with neither a secret nor certificates, so others on the network can read and forge "
                    "its messages (spark.authenticate.secret.file)",
                    action));
  }

  const NetworkOptions options_;
  const Warn warn_;
  std::unique_ptr<TlsContext> tls_;
  IoThreads threads_;
  std::optional<TransportServer> server_;
  std::optional<TransportClient> client_;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace

std::unique_ptr<Network> open_socket_network(const NetworkOptions& options, Network::Warn warn) {
  return std::make_unique<SocketNetwork>(options, std::move(warn));
}

}  // namespace rpcenv
