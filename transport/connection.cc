#include "transport/connection.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <bit>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/post.hpp>

#include "transport/peer_table.h"
#include "transport/round_trip.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

// The read buffer grows while reads fill it, and an idle connection keeps the least.
constexpr std::size_t least_read_buffer = 1024;
constexpr std::size_t most_read_buffer = std::size_t{128} << 10U;
constexpr Duration idle_after = 1s;
// With this much of a body to come, it is read straight into its place.
constexpr std::size_t direct_read = std::size_t{16} << 10U;
constexpr std::size_t max_pieces = 64;

// After a farewell: how long to wait for the peer to close, once its host has all our bytes, and at most.
constexpr Duration linger_once_delivered = 200ms;
constexpr Duration longest_linger = 2s;
constexpr Duration linger_check = 50ms;

// A little after `due`, at a time that the ticks of many connections share, so that they share a wake-up.
TimePoint with_others(TimePoint due) {
  if (due == never) return never;
  const Duration slack = std::clamp<Duration>((due - now()) / 64, 1ns, 100ms);
  const Duration grid(std::bit_floor(static_cast<std::uint64_t>(slack.count())));
  return after(due, grid - due.time_since_epoch() % grid);
}

}  // namespace

void Connection::start(const IoContextPtr& io, Socket socket, PeerTable& table, TlsContext* tls,
                       const std::optional<RpcAddress>& dialled) {
  const auto connection = std::make_shared<Connection>(io, std::move(socket));
  asio::dispatch(*io, [connection, &table, tls, dialled] {
    error_code ignored;
    connection->socket_.non_blocking(true, ignored);
    if (tls != nullptr) connection->tls_ = std::make_unique<TlsStream>(connection->socket_, *tls, dialled);
    connection->session_ = table.attach(connection, dialled, remote_address(connection->socket_));
    connection->begin();
  });
}

// The caller holds the write mutex. While the socket is open its thread is sure to run the step.
template <typename Step>
void Connection::post(Step step) {
  if (!closed_) asio::post(*io_, [self = shared_from_this(), step] { std::invoke(step, *self); });
}

void Connection::begin() {
  read_buffer_.resize(least_read_buffer);
  arm_timer();
  if (!tls_) {
    write();
    return read();
  }
  tls_->handshake([this, self = shared_from_this()](error_code error) {
    if (error || closed_) return close(error);
    session_->secured(tls_->security(), tls_->verified_subject());
    write();
    read();
  });
}

void Connection::read() {
  BodySpace body = session_->body_space();
  if (body.bytes.size() < direct_read) body = {};
  auto done = [self = shared_from_this(), owner = std::move(body.owner), space = body.bytes.size()](
                  error_code error, std::size_t bytes) { self->on_read(error, bytes, space); };
  if (tls_) return tls_->read_some(body.bytes.empty() ? read_buffer_ : body.bytes, std::move(done));
  if (body.bytes.empty()) return socket_.async_read_some(asio::buffer(read_buffer_), std::move(done));
  // Little beyond the body, since another large one is likely to follow.
  const std::array places = {asio::buffer(body.bytes.data(), body.bytes.size()),
                             asio::buffer(read_buffer_, least_read_buffer)};
  socket_.async_read_some(places, std::move(done));
}

void Connection::on_read(error_code error, std::size_t bytes, std::size_t body_space) {
  if (error || closed_) return close(error);
  const std::size_t placed = std::min(bytes, body_space);
  const std::size_t buffered = bytes - placed;
  session_->receive(ByteView(read_buffer_).first(buffered), placed);

  if (buffered == read_buffer_.size() && session_->is_open()) {
    read_buffer_.resize(std::min(4 * buffered, most_read_buffer));
    last_busy_read_ = now();
  } else if (read_buffer_.size() > least_read_buffer && now() - last_busy_read_ > idle_after) {
    read_buffer_ = std::vector<std::byte>(least_read_buffer);
  }
  arm_timer();
  read();
}

void Connection::flush(Flush how) {
  const std::lock_guard lock(write_mutex_);
  if (how == Flush::posted || tls_) return post(&Connection::write);
  if (closed_) return;
  Wrote wrote = write_batch();
  if (wrote == Wrote::batch) wrote = refill();
  if (wrote == Wrote::the_last) return post(&Connection::half_close);
  if (wrote != Wrote::everything) post(&Connection::write);
}

void Connection::abort() {
  const std::lock_guard lock(write_mutex_);
  post([](Connection& connection) { connection.close(asio::error::operation_aborted); });
}

Duration Connection::round_trip() {
  const std::lock_guard lock(write_mutex_);
  return closed_ ? Duration::zero() : round_trip_of(socket_.native_handle());
}

Connection::Wrote Connection::refill() {
  const bool has_ended = session_->has_written_all();
  if (!batch_.empty() || session_->take(batch_)) return Wrote::batch;
  return has_ended ? Wrote::the_last : Wrote::everything;
}

Connection::Wrote Connection::write_batch() {
  if (const Wrote wrote = refill(); wrote != Wrote::batch) return wrote;
  while (!batch_.empty()) {
    std::array<ByteView, max_pieces> pieces;
    std::array<iovec, max_pieces>
        vectors;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled as far as it is used
    msghdr message{};
    message.msg_iov = vectors.data();
    message.msg_iovlen = batch_.peek(pieces);
    for (std::size_t i = 0; i < message.msg_iovlen; ++i) {
      vectors[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
    }
    const ssize_t sent = ::sendmsg(socket_.native_handle(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      batch_.consume(static_cast<std::size_t>(sent));
    } else if (errno != EINTR) {
      return errno == EAGAIN || errno == ENOBUFS ? Wrote::until_blocked : Wrote::until_failed;
    }
  }
  return Wrote::batch;
}

// A failed write leaves the rest to the reader, which may yet find the peer's last messages and its reason.
void Connection::write() {
  if (closed_) return;
  if (tls_) return write_tls();
  std::unique_lock lock(write_mutex_);
  Wrote wrote = write_batch();
  if (wrote == Wrote::batch) wrote = refill();
  if (wrote == Wrote::batch) return post(&Connection::write);  // Reads and other connections get their turn.
  lock.unlock();
  if (wrote == Wrote::the_last) half_close();
  if (wrote == Wrote::until_blocked) {
    socket_.async_wait(Socket::wait_write, [self = shared_from_this()](error_code) { self->write(); });
  }
}

void Connection::write_tls() {
  const Wrote wrote = refill();
  if (wrote == Wrote::the_last) half_close();
  if (wrote != Wrote::batch) return;
  std::array<ByteView, max_pieces> pieces;
  tls_->write_some(std::span(pieces).first(batch_.peek(pieces)),
                   [self = shared_from_this()](error_code error, std::size_t bytes) {
                     if (error) return;
                     self->batch_.consume(bytes);
                     self->write();
                   });
}

// Closing with bytes unread would reset the connection, and the peer might lose what was flushed.
void Connection::half_close() {
  error_code ignored;
  socket_.shutdown(Socket::shutdown_send, ignored);
  half_closed_ = true;
  arm_timer();
}

void Connection::arm_timer() {
  const bool lingers = half_closed_ || session_->has_ended();
  const TimePoint due = lingers ? std::min(timer_due_, now() + linger_check) : session_->next_tick();
  if (closed_ || due >= timer_due_) return;
  timer_due_ = due;
  timer_.expires_at(with_others(due));
  timer_.async_wait([self = shared_from_this()](error_code error) {
    if (!error) self->on_timer();
  });
}

void Connection::on_timer() {
  timer_due_ = never;
  if (closed_) return;
  if (has_lingered_enough(now())) return close(asio::error::timed_out);
  // Bytes that wait are read before the peer is judged: the timer comes round again after them.
  error_code ignored;
  tick_deferred_ = !tick_deferred_ && socket_.available(ignored) > 0;
  if (!tick_deferred_) session_->tick();
  if (const std::lock_guard lock(write_mutex_); !tls_) batch_.shrink();
  arm_timer();
}

bool Connection::has_lingered_enough(TimePoint time) {
  if (session_->has_ended()) linger_until_ = std::min(linger_until_, time + longest_linger);
  int unacknowledged = 0;
  if (half_closed_ && ::ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0) {
    linger_until_ = std::min(linger_until_, time + linger_once_delivered);
  }
  return time >= linger_until_;
}

void Connection::close(error_code error) {
  {
    const std::lock_guard lock(write_mutex_);
    if (std::exchange(closed_, true)) return;
    error_code ignored;
    socket_.close(ignored);
  }
  timer_.cancel();
  const auto tls_failure = tls_ ? tls_->explain(error) : std::nullopt;
  const bool is_end = error == asio::error::eof || error.category() != boost::system::system_category();
  session_->on_closed(
      tls_failure.value_or(RpcError(ErrorCode::peer_lost, is_end ? "the connection closed" : error.message())));
}

}  // namespace rpcenv
