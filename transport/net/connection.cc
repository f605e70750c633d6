#include "transport/net/connection.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <bit>

#include "dispatcher/runtime/poller.h"
#include "transport/net/round_trip.h"
#include "transport/peers/peer_table.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

// The read buffer grows while reads fill it, and an idle connection keeps the least.
constexpr std::size_t least_read_buffer = 1024;
constexpr std::size_t most_read_buffer = std::size_t{128} << 10U;
constexpr Duration idle_after = 1s;
// With this much of a body to come, it is read straight into its place.
constexpr std::size_t direct_read = std::size_t{16} << 10U;
// A sender that writes to the socket itself finishes a large message. Otherwise another thread would have to wake up,
// and would then share a core with the peer's reader.
constexpr std::size_t large_batch = std::size_t{64} << 10U;
constexpr int most_own_batches = 8;
constexpr std::size_t max_pieces = 64;
constexpr std::size_t tls_record_size = std::size_t{16} << 10U;

// A little after `due`, at a time that the ticks of many connections share, so that they share a wake-up.
TimePoint with_others(TimePoint due) {
  if (due == never) return never;
  const Duration slack = std::clamp<Duration>((due - real_now()) / 64, 1ns, 100ms);
  const Duration grid(std::bit_floor(static_cast<std::uint64_t>(slack.count())));
  return after(due, grid - due.time_since_epoch() % grid);
}

RpcError cause_of(error_code error) {
  return {ErrorCode::peer_lost, error == asio::error::eof ? "the connection closed" : error.message()};
}

}  // namespace

void Connection::start(const IoContextPtr& io, Socket socket, PeerTable& table, TlsContext* tls,
                       const std::optional<RpcAddress>& dialled) {
  const auto connection = std::make_shared<Connection>(io, std::move(socket));
  const auto attach = [connection, &table, tls, dialled] {
    error_code ignored;
    connection->socket_.non_blocking(true, ignored);
    connection->session_ = table.attach(connection, dialled, remote_address(connection->socket_));
    connection->run_or_close([&] { connection->begin(tls); });
  };
  IoLoop::running() == io.get() ? attach() : io->post(attach);
}

// Every step on the I/O thread goes through here, since one that threw would leave the socket unread.
template <typename Step>
void Connection::run_or_close(Step step) {
  try {
    step();
  } catch (const RpcError& fault) {
    close(fault);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& fault) {
    close({ErrorCode::peer_lost, fault.what()});
  }
}

// The caller holds the mutex. While the socket is open its thread is sure to run the step.
template <typename Step>
void Connection::post(Step step) noexcept {
  if (closed_) return;
  io_->post([self = shared_from_this(), step] { self->run_or_close([&] { std::invoke(step, *self); }); });
}

void Connection::begin(TlsContext* tls) {
  read_buffer_.resize(least_read_buffer);
  arm_timer();
  if (tls != nullptr) {
    tls_ = std::make_unique<TlsStream>(*tls, session_->dialled());
    is_in_tls_handshake_ = true;
    decrypt({});
  }
  write();
  read();
}

void Connection::read() {
  BodySpace body = tls_ ? BodySpace() : session_->body_space();
  if (body.bytes.size() < direct_read) body = {};
  auto done = [self = shared_from_this(), owner = std::move(body.owner), space = body.bytes.size()](error_code error,
                                                                                                    std::size_t bytes) {
    self->run_or_close([&] { self->on_read(error, bytes, space); });
  };
  if (body.bytes.empty()) return socket_.async_read_some(asio::buffer(read_buffer_), std::move(done));
  // Little beyond the body, since another large one is likely to follow.
  const std::array places = {asio::buffer(body.bytes.data(), body.bytes.size()),
                             asio::buffer(read_buffer_, least_read_buffer)};
  socket_.async_read_some(places, std::move(done));
}

void Connection::on_read(error_code error, std::size_t bytes, std::size_t body_space) {
  if (error || closed_) return close(cause_of(error));
  has_read_ = true;
  if (bytes >= direct_read) Poller::expect_more();
  const std::size_t placed = std::min(bytes, body_space);
  const ByteView buffered = ByteView(read_buffer_).first(bytes - placed);
  tls_ ? decrypt(buffered) : session_->receive(buffered, placed);

  if (buffered.size() == read_buffer_.size() && session_->is_open()) {
    read_buffer_.resize(std::min(4 * buffered.size(), most_read_buffer));
    last_busy_read_ = real_now();
  } else if (read_buffer_.size() > least_read_buffer && real_now() - last_busy_read_ > idle_after) {
    read_buffer_ = std::vector<std::byte>(least_read_buffer);
  }
  arm_timer();
  read();
}

void Connection::decrypt(ByteView input) {
  if (is_in_tls_handshake_) {
    std::unique_lock lock(mutex_);
    is_in_tls_handshake_ = !tls_->handshake(input);
    lock.unlock();
    if (!is_in_tls_handshake_) session_->secured(tls_->security(), tls_->verified_subject());
    write();
    if (is_in_tls_handshake_) return;
  }
  alignas(8) std::array<std::byte, tls_record_size> plain;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  // The first round tells the session that the peer is alive, even if this is only part of a record.
  for (bool is_first = true;; is_first = false) {
    const BodySpace body = session_->body_space();
    const bool is_in_place = body.bytes.size() >= direct_read;
    std::unique_lock lock(mutex_);
    const std::size_t size = tls_->decrypt(input, is_in_place ? body.bytes : plain);
    lock.unlock();
    if (size > 0 || is_first)
      is_in_place ? session_->receive({}, size) : session_->receive(ByteView(plain).first(size));
    if (size == 0) return;
  }
}

void Connection::flush(Flush how) noexcept {
  if (how == Flush::posted) {
    const std::lock_guard lock(mutex_);
    return post(&Connection::write);
  }
  for (int batches = 1; write_for_sender(batches == most_own_batches);) ++batches;
}

// Returns whether the sender is to write another batch. Otherwise the I/O loop's owner does what remains.
bool Connection::write_for_sender(bool is_last) noexcept {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  try {
    const std::uint64_t before = bytes_written_;
    const Wrote wrote = write_batch();
    if (wrote == Wrote::batch && !is_last && bytes_written_ - before >= large_batch) return true;
    if (wrote != Wrote::everything) post(&Connection::write);
  } catch (const RpcError& fault) {
    post([fault](Connection& connection) { connection.close(fault); });
  }
  return false;
}

void Connection::abort() noexcept {
  const std::lock_guard lock(mutex_);
  post([](Connection& connection) { connection.close(cause_of(asio::error::operation_aborted)); });
}

// Under TLS it is a little too low until all is delivered.
std::uint64_t Connection::bytes_delivered() {
  const std::lock_guard lock(mutex_);
  int unacknowledged = 0;
  if (!closed_) ::ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged);
  return bytes_written_ - std::min(bytes_written_, static_cast<std::uint64_t>(unacknowledged));
}

Duration Connection::round_trip() {
  const std::lock_guard lock(mutex_);
  return closed_ ? Duration::zero() : round_trip_of(socket_.native_handle());
}

// Writes one batch, and takes the next if there is one.
Connection::Wrote Connection::write_batch() {
  const bool is_under_way = !batch_.empty() || (tls_ && !tls_->unwritten().empty());
  Wrote wrote = is_under_way ? Wrote::batch : refill();
  if (wrote == Wrote::batch) wrote = write_out();
  return wrote == Wrote::batch ? refill() : wrote;
}

Connection::Wrote Connection::refill() {
  if (is_in_tls_handshake_) return Wrote::everything;
  const bool has_ended = session_->has_written_all();
  if (session_->take(batch_)) return Wrote::batch;
  if (!has_ended) return Wrote::everything;
  if (!tls_ || !tls_->is_open()) return Wrote::the_last;
  tls_->close();
  return Wrote::batch;
}

Connection::Wrote Connection::write_out() {
  for (std::array<ByteView, max_pieces> pieces;;) {
    if (tls_ && tls_->unwritten().empty() && !batch_.empty()) tls_->encrypt(batch_);
    if (tls_) pieces[0] = tls_->unwritten();
    const std::size_t count = tls_ ? (pieces[0].empty() ? 0 : 1) : batch_.peek(pieces);
    if (count == 0) return Wrote::batch;
    const ssize_t result = send(std::span(pieces).first(count));
    if (result < 0) return errno == EAGAIN || errno == ENOBUFS ? Wrote::until_blocked : Wrote::until_failed;
    const auto sent = static_cast<std::size_t>(result);
    if (sent >= large_batch) Poller::expect_more();
    if (!tls_) batch_.consume(sent);
    bytes_written_ += tls_ ? tls_->on_written(sent) : sent;
  }
}

// Negative if it fails, and then `errno` says why.
ssize_t Connection::send(std::span<const ByteView> pieces) {
  constexpr int flags = MSG_NOSIGNAL | MSG_DONTWAIT;  // It never sleeps, so no signal interrupts it.
  // The plainer call makes a small ask 2% faster.
  if (pieces.size() == 1) return ::send(socket_.native_handle(), pieces[0].data(), pieces[0].size(), flags);
  std::array<iovec, max_pieces> vectors;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled as far as it is used
  for (std::size_t i = 0; i < pieces.size(); ++i)
    vectors[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
  msghdr message{};
  message.msg_iov = vectors.data();
  message.msg_iovlen = pieces.size();
  return ::sendmsg(socket_.native_handle(), &message, flags);
}

// A failed write leaves the rest to the reader, which may yet find the peer's last messages and its reason.
void Connection::write() {
  if (closed_ || waits_to_write_) return;
  std::unique_lock lock(mutex_);
  const Wrote wrote = write_batch();
  if (wrote == Wrote::batch) post(&Connection::write);  // Reads and other connections get their turn first.
  lock.unlock();
  if (wrote == Wrote::the_last) half_close();
  hold_small_writes();
  if (wrote != Wrote::until_blocked) return;
  waits_to_write_ = true;
  socket_.async_wait(Socket::wait_write, [self = shared_from_this()](error_code) {
    self->waits_to_write_ = false;
    self->run_or_close([&] { self->write(); });
  });
}

void Connection::hold_small_writes() {
  if (is_holding_) return;
  const Duration length = session_->begin_hold(std::exchange(has_read_, false));
  if (length == Duration::zero()) return;
  is_holding_ = true;
  const auto timer = std::make_shared<asio::steady_timer>(io_->get_executor(), length);
  timer->async_wait([self = shared_from_this(), timer](error_code) {
    self->is_holding_ = false;
    self->session_->end_hold();
    self->hold_small_writes();
  });
}

void Connection::half_close() {
  error_code ignored;
  socket_.shutdown(Socket::shutdown_send, ignored);
  half_closed_ = true;
  arm_timer();
}

void Connection::arm_timer() {
  const bool lingers = half_closed_ || session_->has_ended();
  const TimePoint due = lingers ? std::min(timer_due_, real_now() + Linger::check) : session_->next_tick();
  if (closed_ || due >= timer_due_) return;
  timer_due_ = due;
  timer_.expires_at(with_others(due));
  timer_.async_wait([self = shared_from_this()](error_code error) {
    if (!error) self->run_or_close([&] { self->on_timer(); });
  });
}

void Connection::on_timer() {
  timer_due_ = never;
  if (closed_) return;
  if (has_lingered_enough(real_now())) return close(cause_of(asio::error::timed_out));
  // Bytes that wait are read before the peer is judged: the timer comes round again after them.
  error_code ignored;
  tick_deferred_ = !tick_deferred_ && socket_.available(ignored) > 0;
  if (!tick_deferred_) session_->tick();
  {
    const std::lock_guard lock(mutex_);
    batch_.shrink();
    if (tls_) tls_->shrink();
  }
  arm_timer();
}

bool Connection::has_lingered_enough(TimePoint time) {
  if (!half_closed_ && !session_->has_ended()) return false;
  const std::uint64_t delivered = bytes_delivered();
  return linger_.is_over(time, {session_->has_ended(), half_closed_, bytes_written_, delivered});
}

void Connection::close(const RpcError& why) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(closed_, true)) return;
    if (tls_) {
      // An alert or close_notify, if the socket takes it at once.
      if (tls_->unwritten().empty()) tls_->close();
      bytes_written_ += tls_->on_written(std::max<ssize_t>(send(std::array{tls_->unwritten()}), 0));
    }
    close_for_all(socket_);
  }
  timer_.cancel();
  session_->on_closed(why, batch_, bytes_written_);
}

}  // namespace rpcenv
