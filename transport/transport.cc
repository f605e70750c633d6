#include "transport/transport.h"

#include "serialization/base/names.h"
#include "serialization/base/refusals.h"
#include "transport/net/connection.h"
#include "transport/net/transport_server.h"

namespace rpcenv {
namespace {

std::unique_ptr<TlsContext> make_tls(const TlsOptions& options, const std::shared_ptr<TransportListener>& listener) {
  if (options.security == Security::none) return nullptr;
  return std::make_unique<TlsContext>(options, [listener](const std::string& text) { listener->on_warning(text); });
}

TransportOptions with_address(const Transport::Options& options, const TransportServer* server) {
  TransportOptions protocol = options.protocol;
  if (server != nullptr) {
    protocol.address.emplace(options.advertised_host,
                             options.advertised_port != 0 ? options.advertised_port : server->port());
  }
  return protocol;
}

}  // namespace

Transport::Transport(const Options& options, const std::shared_ptr<TransportListener>& listener)
    : bound_host_(options.listen ? options.listen->host : ""),
      tls_(make_tls(options.tls, listener)),
      threads_("rpcenv-io", options.threads, options.poll),
      server_(options.listen ? std::make_unique<TransportServer>(threads_, *options.listen, options.sockets) : nullptr),
      context_(std::make_shared<TransportContext>(with_address(options, server_.get()), listener, now)),
      table_(context_, *this),
      client_(threads_, table_, tls_.get(), options.sockets, options.connect_timeout),
      alarm_(threads_.first(), [this] { table_.tick(); }) {}

Transport::~Transport() { stop({}); }

void Transport::start() {
  if (!server_) return;
  if (server_->is_on_loopback() && !is_loopback_host(bound_host_) && !bound_host_.starts_with("localhost.")) {
    context_->listener->on_warning(
        fmt::format("{} resolves to a loopback address on this machine, so other hosts cannot connect; to "
                    "listen on every address, pass --bind 0.0.0.0 or set spark.driver.bindAddress",
                    quote(bound_host_)));
  }
  if (!server_->is_on_loopback()) warn_if_open(fmt::format("listens beyond loopback, on port {}", server_->port()));
  const auto serve = [this](const IoContextPtr& io, Socket socket) {
    Connection::start(io, std::move(socket), table_, tls_.get(), std::nullopt);
  };
  server_->start(serve, [this](const std::string& warning) {
    context_->listener->on_warning(warning);
    return table_.evict_stranger();
  });
}

void Transport::dial(const RpcAddress& address) {
  if (!address.is_loopback()) warn_if_open(fmt::format("dials {}", address.host_port()));
  client_.dial(address);
}

void Transport::warn_if_open(const std::string& action) {
  if (tls_ || has_warned_.exchange(true)) return;
  context_->listener->on_warning(
      fmt::format("this env {}, with neither a secret nor certificates, so others on the network can read and forge "
                  "its messages (spark.authenticate.secret.file)",
                  action));
}

void Transport::stop(Duration limit) {
  if (std::exchange(stopped_, true)) return;
  if (server_) persist([this] { server_->stop(); });
  persist([this] { table_.drain(); });
  {
    std::unique_lock lock(mutex_);
    drained_changed_.wait_until(lock, after(now(), limit), [this] { return drained_; });
  }
  persist([&] {
    table_.abort(
        {ErrorCode::env_stopped,
         fmt::format("this env has shut down, after flushing for {} (spark.rpc.shutdownTimeout)", describe(limit))});
    client_.stop();
  });
  alarm_.stop();
  threads_.join();
}

void Transport::on_drained() {
  const std::lock_guard lock(mutex_);
  drained_ = true;
  drained_changed_.notify_all();
}

}  // namespace rpcenv
