// A dead letter counts against the outbox that it came from until its callback gets it, so that a slow callback slows
// the sender instead of filling its memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

namespace rpcenv {

/// The bytes of such letters for one lane of one peer. It outlasts connections. Any thread may call it.
class DeadLetterBytes {
 public:
  std::size_t get() const { return bytes_.load(); }

  /// `on_less` is called whenever they fall, in place of any earlier function, and with no lock of this object's held.
  void watch(std::function<void()> on_less) {
    const std::lock_guard lock(mutex_);
    on_less_ = std::make_shared<const std::function<void()>>(std::move(on_less));
  }

 private:
  friend class OutboxCharge;

  std::atomic<std::size_t> bytes_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const std::function<void()>> on_less_;
};

/// One letter's part of those, for as long as this object lives.
class OutboxCharge {
 public:
  OutboxCharge() = default;
  OutboxCharge(std::shared_ptr<DeadLetterBytes> total, std::size_t cost) : total_(std::move(total)), cost_(cost) {
    total_->bytes_ += cost_;
  }
  OutboxCharge(OutboxCharge&&) noexcept = default;
  OutboxCharge& operator=(OutboxCharge&&) = delete;
  ~OutboxCharge() { release(); }

  void release() {
    const auto total = std::exchange(total_, nullptr);
    if (!total) return;
    total->bytes_ -= cost_;
    std::unique_lock lock(total->mutex_);
    const auto on_less = total->on_less_;
    lock.unlock();
    if (on_less) (*on_less)();
  }

 private:
  std::shared_ptr<DeadLetterBytes> total_;
  std::size_t cost_ = 0;
};

}  // namespace rpcenv
