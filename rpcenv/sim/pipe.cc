#include "rpcenv/sim/pipe.h"

#include <algorithm>

namespace rpcenv::sim {
namespace {

constexpr std::size_t fast_buffer = std::size_t{4} << 20U;
constexpr std::size_t least_buffer = std::size_t{64} << 10U;
// On a path with a rate, a piece takes up to this part of a second.
constexpr std::uint64_t pieces_per_second = 50;

using Seconds = std::chrono::duration<double>;

}  // namespace

void Path::set_blocked(bool blocked) {
  is_blocked = blocked;
  for (const auto& pipe : std::exchange(stalled, {})) pipe->send();
}

// As a kernel's, it follows what the path holds.
std::size_t Pipe::capacity() const {
  if (buffer_ > 0) return buffer_;
  if (path_.speed.bytes_per_second == 0) return fast_buffer;
  const double in_flight = static_cast<double>(path_.speed.bytes_per_second) * Seconds(path_.speed.delay).count();
  return static_cast<std::size_t>(std::clamp<double>(2 * in_flight, least_buffer, 16 * fast_buffer));
}

std::size_t Pipe::write(ByteView bytes, Scheduler::Kind kind) {
  bytes = bytes.first(std::min(bytes.size(), capacity() - std::min<std::size_t>(capacity(), written_ - read_)));
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  written_ += bytes.size();
  if (kind == Scheduler::Kind::work) last_work_ = written_;
  return bytes.size();
}

void Pipe::end() {
  is_ending_ = true;
  last_work_ = written_ + 1;
  send();
}

void Pipe::consume(std::size_t size) {
  read_ += size;
  if (const std::size_t done = read_ - first_kept_; done > bytes_.size() / 2) {
    bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(done));
    first_kept_ = read_;
  }
  if (on_room) on_room();
}

void Pipe::lose_the_rest() {
  if (arrived_ > written_) return;
  ++round_;
  is_ending_ = false;
  bytes_.resize(arrived_ - first_kept_);
  last_work_ = sent_ = written_ = arrived_;
}

void Pipe::send() {
  while (!waits_for_path_ && sent_ < written_ + (is_ending_ ? 1 : 0)) {
    if (path_.is_blocked) {
      if (std::ranges::count(path_.stalled, shared_from_this()) == 0) path_.stalled.push_back(shared_from_this());
      return;
    }
    const std::uint64_t size = next_piece_end() - sent_;
    sent_ += size;
    TimePoint leaves = scheduler_.now();
    if (const std::uint64_t rate = path_.speed.bytes_per_second; rate > 0) {
      const Seconds takes(static_cast<double>(size) / static_cast<double>(rate));
      leaves = path_.busy_until = std::max(leaves, path_.busy_until) + std::chrono::ceil<Duration>(takes);
      waits_for_path_ = true;
      scheduler_.at(leaves, nullptr, Scheduler::Kind::routine, [self = shared_from_this()] {
        self->waits_for_path_ = false;
        self->send();
      });
    }
    const Duration delay = path_.speed.delay;
    const Duration jitter(scheduler_.below(static_cast<std::uint64_t>(delay.count() / 4 + 1)));
    scheduler_.at(after(after(leaves, delay), jitter), nullptr, Scheduler::Kind::routine,
                  [self = shared_from_this(), position = sent_, round = round_] { self->arrive(position, round); });
  }
}

std::uint64_t Pipe::next_piece_end() {
  if (sent_ == written_) return written_ + 1;
  std::uint64_t size = written_ - sent_;
  if (const std::uint64_t rate = path_.speed.bytes_per_second; rate > 0)
    size = std::min(size, rate / pieces_per_second + 1);
  return sent_ + (scheduler_.one_in(4) ? 1 + scheduler_.below(size) : size);
}

// A piece that overtakes another brings that one along.
void Pipe::arrive(std::uint64_t position, std::uint64_t round) {
  if (round != round_ || position <= arrived_) return;
  if (path_.is_blocked) {
    ++round_;
    sent_ = arrived_;
    return send();
  }
  arrived_ = position;
  if (on_arrival) on_arrival();
}

}  // namespace rpcenv::sim
