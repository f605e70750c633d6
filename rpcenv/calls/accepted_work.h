#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "dispatcher/inbox.h"
#include "dispatcher/runtime/progress.h"

namespace rpcenv::detail {

/// Counts what an endpoint's stop waits for: queued and running requests, coroutines, unanswered calls, open streams
/// and the endpoint's own calls. It closes the inbox when the last of them has ended. Any thread may call it.
class AcceptedWork {
 public:
  /// One piece of that work, which ends when this object is destroyed. It must not outlive the endpoint.
  class Piece {
   public:
    Piece() = default;
    /// Takes over one of the pieces that `begin_many` has counted.
    Piece(AcceptedWork& work, bool is_progress) : work_(&work), is_progress_(is_progress) {}
    Piece(Piece&& other) noexcept : work_(std::exchange(other.work_, nullptr)), is_progress_(other.is_progress_) {}
    Piece& operator=(Piece&& other) noexcept {
      std::swap(work_, other.work_);
      std::swap(is_progress_, other.is_progress_);
      return *this;
    }
    ~Piece() {
      if (work_ != nullptr) work_->end(is_progress_);
    }

    /// Whether its end counts as progress. Only that of a request from before the stop does, since work can make more
    /// work without end.
    bool is_progress() const { return is_progress_; }

   private:
    AcceptedWork* work_ = nullptr;
    bool is_progress_ = false;
  };

  /// A call or stream that has yet to be answered. These run with no lock held.
  class OpenCall {
   public:
    virtual void on_stopping() {}
    virtual void on_given_up() {}

   protected:
    ~OpenCall() = default;
  };

  explicit AcceptedWork(Inbox& inbox) : inbox_(inbox) {}

  /// Counts requests that have arrived, and returns whether that was before the stop.
  bool begin_many(std::size_t count) {
    state_ += count + version_step;
    return !is_stopping();
  }
  Piece begin(bool is_progress = false) {
    begin_many(1);
    return {*this, is_progress};
  }
  /// Begins a piece that lasts until `close`, which takes the result. Returns 0 instead after `give_up`.
  std::uint64_t open(const std::weak_ptr<OpenCall>& call, bool is_progress);
  /// It may be repeated.
  void close(std::uint64_t number);

  /// False the second time.
  bool begin_stop();
  bool is_stopping() const { return is_stopping_.load(); }
  /// Once the inbox takes no more requests.
  void close_inbox_when_done();
  /// The open calls no longer count. False the second time.
  bool give_up();
  bool has_given_up() const { return has_given_up_.load(); }

  Progress progress() const { return {done_.load(), state_.load() & count_mask}; }
  /// Changes whenever a piece begins or ends.
  std::uint64_t version() const { return state_.load(); }

 private:
  // The parts of `state_`, from its lowest bits up.
  static constexpr std::uint64_t count_mask = UINT32_MAX;
  static constexpr std::uint64_t closing = count_mask + 1;
  static constexpr std::uint64_t version_step = closing << 1U;

  struct Entry {
    std::weak_ptr<OpenCall> call;
    Piece piece;
  };

  void end(bool is_progress) {
    if (is_progress && is_stopping()) ++done_;
    if ((state_.fetch_sub(1) & (closing | count_mask)) == closing + 1) inbox_.close();
  }
  void tell_open_calls(void (OpenCall::*news)());

  Inbox& inbox_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_given_up_ = false;
  alignas(64) std::atomic<std::uint64_t> state_ = 0;  // Every request writes it, so it lies apart from what they read.
  std::atomic<std::uint64_t> done_ = 0;

  std::mutex mutex_;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Entry> open_calls_;
};

}  // namespace rpcenv::detail
