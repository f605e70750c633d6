#pragma once

#include <memory>
#include <optional>

#include "rpcenv/sim/pipe.h"
#include "serialization/frames/write_batch.h"
#include "transport/peers/peer_table.h"
#include "transport/session/linger.h"

namespace rpcenv::sim {

/// Moves bytes between two pipes and a session, as `Connection` does for a real socket. Each step is an event of its
/// process. For the running thread only.
class VirtualSocket final : public Channel, public std::enable_shared_from_this<VirtualSocket> {
 public:
  VirtualSocket(Scheduler& scheduler, Process& process, std::shared_ptr<Pipe> in, std::shared_ptr<Pipe> out,
                Duration round_trip)
      : scheduler_(scheduler), process_(process), in_(std::move(in)), out_(std::move(out)), round_trip_(round_trip) {}

  /// Gives it a session once its process can run. Until then, what arrives is buffered.
  void open(PeerTable& table, std::optional<RpcAddress> dialled, const RpcAddress& far_end);
  /// Loses what is under way from here, and takes no more. It closes after `delay`.
  void reset(Duration delay);
  /// Closes at once. What it has written is lost too if `loses_output`.
  void close_now(bool loses_output);

  bool is_closed() const { return is_closed_; }
  /// Whether more than pings is on its way here, and can be read when it comes.
  bool awaits_work() const { return !is_closed_ && !process_.is_frozen && in_->has_work_under_way(); }

  void flush(Flush /*how*/) noexcept override { post(&VirtualSocket::write); }
  void abort() noexcept override { post(&VirtualSocket::close_aborted); }
  std::uint64_t bytes_delivered() override { return out_->bytes_delivered(); }
  Duration round_trip() override { return round_trip_; }

 private:
  void post(void (VirtualSocket::*step)());
  void write();
  bool write_batch();
  void read();
  void arm_timer();
  void on_timer();
  void close_aborted() { close("Operation canceled"); }
  void close(const std::string& cause);

  Scheduler& scheduler_;
  Process& process_;
  const std::shared_ptr<Pipe> in_;
  const std::shared_ptr<Pipe> out_;
  const Duration round_trip_;

  std::shared_ptr<Session> session_;
  WriteBatch batch_;
  std::uint64_t bytes_written_ = 0;
  bool waits_for_room_ = false;
  bool is_reset_ = false;
  bool is_half_closed_ = false;
  bool is_closed_ = false;
  std::optional<Scheduler::EventId> timer_;
  Linger linger_;
};

}  // namespace rpcenv::sim
