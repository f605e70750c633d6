#include "rpcenv/sim/virtual_socket.h"

#include <algorithm>
#include <array>

#include "serialization/frames/frame_encoder.h"

namespace rpcenv::sim {
namespace {

std::vector<std::byte> encode_ping() {
  WriteBatch batch;
  encode({frames::Ping{}}, batch);
  std::array<ByteView, 1> whole;
  batch.peek(whole);
  return {whole[0].begin(), whole[0].end()};
}

Scheduler::Kind kind_of(ByteView bytes) {
  static const auto& ping = *new std::vector(encode_ping());  // Never destroyed, since a cluster may outlast `main`.
  return std::ranges::equal(bytes, ping) ? Scheduler::Kind::routine : Scheduler::Kind::work;
}

}  // namespace

void VirtualSocket::open(PeerTable& table, std::optional<RpcAddress> dialled, const RpcAddress& far_end) {
  in_->on_arrival = [this] { post(&VirtualSocket::read); };
  out_->on_room = [this] {
    if (std::exchange(waits_for_room_, false)) post(&VirtualSocket::write);
  };
  scheduler_.post(&process_, [this, self = shared_from_this(), &table, dialled = std::move(dialled), far_end] {
    if (is_closed_) return;
    session_ = table.attach(self, dialled, far_end);
    write();
    post(&VirtualSocket::read);
  });
}

void VirtualSocket::post(void (VirtualSocket::*step)()) {
  scheduler_.post(&process_, [self = shared_from_this(), step] {
    if (self->session_) (*self.*step)();
  });
}

void VirtualSocket::write() {
  if (is_reset_ || is_half_closed_ || waits_for_room_) return;
  bool has_more = write_batch();
  while (has_more && !scheduler_.one_in(3)) has_more = write_batch();
  out_->send();
  if (has_more) post(&VirtualSocket::write);
  arm_timer();
}

// False once there is nothing more to write, or no room for it.
bool VirtualSocket::write_batch() {
  const bool has_ended = session_->has_written_all();
  if (batch_.empty() && !session_->take(batch_)) {
    is_half_closed_ = has_ended;
    if (is_half_closed_) out_->end();
    return false;
  }
  for (std::array<ByteView, 1> piece; !waits_for_room_ && batch_.peek(piece) > 0;) {
    const std::size_t size = out_->write(piece[0], kind_of(piece[0]));
    waits_for_room_ = size < piece[0].size();
    batch_.consume(size);
    bytes_written_ += size;
  }
  return !waits_for_room_;
}

void VirtualSocket::read() {
  if (const ByteView bytes = in_->unread(); !bytes.empty()) {
    const BodySpace space = scheduler_.one_in(2) ? session_->body_space() : BodySpace();
    const std::size_t placed = std::min(bytes.size(), space.bytes.size());
    std::ranges::copy(bytes.first(placed), space.bytes.begin());
    session_->receive(bytes.subspan(placed), placed);
    in_->consume(bytes.size());
  }
  in_->has_ended() ? close("the connection closed") : arm_timer();
}

void VirtualSocket::arm_timer() {
  const bool lingers = is_half_closed_ || session_->has_ended();
  const TimePoint due = lingers ? scheduler_.now() + Linger::check : session_->next_tick();
  if (timer_ && timer_->first <= due) return;
  if (timer_) scheduler_.cancel(*timer_);
  timer_ = scheduler_.at(due, &process_, Scheduler::Kind::routine, [self = shared_from_this()] { self->on_timer(); });
}

void VirtualSocket::on_timer() {
  // Bytes that wait are read before the peer is judged.
  if (session_) read();
  timer_.reset();
  if (!session_) return;
  const Linger::Socket state{session_->has_ended(), is_half_closed_, bytes_written_, bytes_delivered()};
  if (linger_.is_over(scheduler_.now(), state)) return close("Connection timed out");
  session_->tick();
  arm_timer();
}

void VirtualSocket::reset(Duration delay) {
  is_reset_ = true;
  out_->lose_the_rest();
  scheduler_.at(scheduler_.now() + delay, &process_, Scheduler::Kind::work,
                [self = shared_from_this()] { self->close("Connection reset by peer"); });
}

void VirtualSocket::close_now(bool loses_output) {
  if (loses_output && !is_closed_) out_->lose_the_rest();
  close_aborted();
}

void VirtualSocket::close(const std::string& cause) {
  if (std::exchange(is_closed_, true)) return;
  in_->on_arrival = nullptr;
  out_->on_room = nullptr;
  if (!is_reset_) out_->end();
  if (timer_) scheduler_.cancel(*timer_);
  if (const auto session = std::exchange(session_, nullptr))
    session->on_closed({ErrorCode::peer_lost, cause}, batch_, bytes_written_);
}

}  // namespace rpcenv::sim
