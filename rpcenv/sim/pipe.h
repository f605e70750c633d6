#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <rpcenv/sim.h>

#include "rpcenv/sim/scheduler.h"
#include "serialization/message/body.h"

namespace rpcenv::sim {

class Pipe;

/// The network from one host to another, which all connections between them share.
struct Path {
  void set_blocked(bool blocked);

  LinkSpeed speed;
  bool is_blocked = false;
  TimePoint busy_until;                        ///< With bytes that were sent at its rate.
  std::vector<std::shared_ptr<Pipe>> stalled;  ///< Those that wait for it to be healed.
};

/// One direction of one connection, as TCP gives it: bytes in order, in pieces of the seed's choice, and then an end.
/// For the running thread only.
class Pipe : public std::enable_shared_from_this<Pipe> {
 public:
  /// With a `buffer` of 0 it holds what the path needs.
  Pipe(Scheduler& scheduler, Path& path, std::size_t buffer) : scheduler_(scheduler), path_(path), buffer_(buffer) {}

  /// For the writer. Takes as much as there is room for, and returns how much. A cluster is idle even while routine
  /// bytes are under way.
  std::size_t write(ByteView bytes, Scheduler::Kind kind);
  void end();
  std::uint64_t bytes_written() const { return written_; }
  std::uint64_t bytes_delivered() const { return std::min(arrived_, written_); }

  /// For the reader.
  ByteView unread() const { return ByteView(bytes_).subspan(read_ - first_kept_, bytes_delivered() - read_); }
  void consume(std::size_t size);
  bool has_ended() const { return read_ == written_ && arrived_ > written_; }
  bool has_work_under_way() const { return arrived_ < last_work_; }

  /// Loses what has not arrived, even the end.
  void lose_the_rest();
  /// Sends what the path can take.
  void send();

  std::function<void()> on_room;
  std::function<void()> on_arrival;

 private:
  std::size_t capacity() const;
  std::uint64_t next_piece_end();
  void arrive(std::uint64_t position, std::uint64_t round);

  Scheduler& scheduler_;
  Path& path_;
  const std::size_t buffer_;
  std::vector<std::byte> bytes_;

  // Positions in the stream, in rising order. Its end counts as one more byte.
  std::uint64_t first_kept_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t written_ = 0;

  std::uint64_t last_work_ = 0;  // Where the last bytes that were not routine end.
  std::uint64_t round_ = 0;      // Rises when the pieces that are under way are lost.
  bool is_ending_ = false;
  bool waits_for_path_ = false;
};

}  // namespace rpcenv::sim
