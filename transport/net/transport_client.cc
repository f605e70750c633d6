#include "transport/net/transport_client.h"

#include <list>
#include <thread>

#include "serialization/base/names.h"
#include "transport/net/connection.h"
#include "transport/peers/peer_table.h"

namespace rpcenv {
namespace {

// How long one of a name's addresses may stay silent before the next is tried beside it.
constexpr std::chrono::milliseconds stagger(250);

}  // namespace

/// One attempt to reach an address. It runs on one I/O thread, apart from the look-up of a name.
class TransportClient::Dial : public std::enable_shared_from_this<Dial> {
 public:
  Dial(TransportClient& client, IoContextPtr io, RpcAddress address, RpcAddress way)
      : client_(client),
        io_(std::move(io)),
        address_(std::move(address)),
        way_(std::move(way)),
        deadline_(io_->get_executor()),
        next_attempt_(io_->get_executor()) {}

  IoContext& io() const { return *io_; }

  void start() {
    deadline_.expires_at(after(real_now(), client_.timeout_));
    deadline_.async_wait([self = shared_from_this()](error_code error) {
      if (!error)
        self->fail(fmt::format("no answer within {} (spark.rpc.io.connectionTimeout, or connectionCreationTimeout)",
                               describe(self->client_.timeout_)));
    });
    client_.table_.on_dial_progress(address_, Stage::resolve);
    if (is_numeric_host(way_.host())) return look_up();
    try {
      // A look-up cannot be cancelled, so nothing ever waits for this thread.
      std::thread([self = shared_from_this()] { self->look_up(); }).detach();
    } catch (const std::system_error& error) {
      fail(error.what());
    }
  }

  /// Returns false if it had ended before.
  bool end() {
    if (const std::lock_guard lock(end_mutex_); std::exchange(ended_, true)) return false;
    deadline_.cancel();
    next_attempt_.cancel();
    for (Socket& socket : attempts_) socket = Socket(io_->get_executor());
    const std::lock_guard lock(client_.mutex_);
    client_.dials_.erase(shared_from_this());
    return true;
  }

 private:
  void look_up() {
    error_code error;
    auto endpoints = resolve(way_.host(), way_.port(), error);
    const std::lock_guard lock(end_mutex_);
    if (ended_) return;
    io_->post([self = shared_from_this(), endpoints = std::move(endpoints), error] {
      if (error || self->ended_) return self->fail(error.message());
      self->untried_.assign(endpoints.begin(), endpoints.end());
      self->resolved_ = true;
      self->client_.table_.on_dial_progress(self->address_, Stage::connect);
      self->try_next();
    });
  }

  void try_next() {
    if (ended_ || untried_.empty()) return;
    const tcp::endpoint endpoint = untried_.front();
    untried_.pop_front();
    Socket& socket = attempts_.emplace_back(io_->get_executor());
    ++under_way_;
    error_code error;
    const int descriptor = open_socket(endpoint.protocol(), client_.sockets_, error);
    if (!error) adopt(socket, endpoint.protocol(), descriptor, error);
    if (error) return on_connect(socket, error);
    socket.async_connect(endpoint,
                         [self = shared_from_this(), &socket](error_code result) { self->on_connect(socket, result); });
    next_attempt_.expires_after(stagger);
    next_attempt_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->try_next();
    });
  }

  void on_connect(Socket& attempt, error_code error) {
    if (ended_) return;
    --under_way_;
    Socket socket = std::move(attempt);
    // With nobody listening, the system may give a socket the very port that it dials, and connect it to itself.
    if (error_code ignored; !error && socket.local_endpoint(ignored) == socket.remote_endpoint(ignored)) {
      error = asio::error::connection_refused;
    }
    if (error) return untried_.empty() && under_way_ == 0 ? fail(error.message()) : try_next();
    end();
    Connection::start(io_, std::move(socket), client_.table_, client_.tls_, address_);
  }

  void fail(const std::string& cause) {
    if (!end()) return;
    const std::string step =
        resolved_ ? fmt::format("connect to {}", way_.host_port()) : fmt::format("resolve {}", quote(way_.host()));
    client_.table_.on_dial_failed(address_, {ErrorCode::unreachable, fmt::format("cannot {}: {}", step, cause)});
  }

  TransportClient& client_;  // Not to be used after the end.
  const IoContextPtr io_;
  const RpcAddress address_;
  const RpcAddress way_;
  asio::steady_timer deadline_;
  asio::steady_timer next_attempt_;
  std::list<tcp::endpoint> untried_;
  std::list<Socket> attempts_;
  int under_way_ = 0;
  bool resolved_ = false;
  std::mutex end_mutex_;
  bool ended_ = false;  // Written by the I/O thread, under the mutex.
};

void TransportClient::dial(const RpcAddress& address, const RpcAddress& way) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  const auto dial = std::make_shared<Dial>(*this, threads_.next(), address, way);
  dials_.insert(dial);
  dial->io().post([dial] { dial->start(); });
}

void TransportClient::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  for (const auto& dial : dials_) dial->io().post([dial] { dial->end(); });
}

}  // namespace rpcenv
