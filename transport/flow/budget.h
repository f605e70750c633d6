#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <utility>

#include <boost/intrusive/list.hpp>

#include "serialization/base/mutex.h"

namespace rpcenv {

class Budget;

/// A part of a `Budget`, which is freed when this object is destroyed. For one thread at a time.
class Reservation : public boost::intrusive::list_base_hook<> {
 public:
  /// Belongs to no budget, and stays empty.
  Reservation() = default;
  /// Takes `size` at once, even past the limit.
  explicit Reservation(std::shared_ptr<Budget> budget, std::size_t size = 0) : budget_(std::move(budget)) {
    resize(size);
  }
  /// `other` must not be waiting.
  Reservation(Reservation&& other) noexcept : budget_(std::move(other.budget_)), size_(other.size_.exchange(0)) {}
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation() { resize(0); }

  const std::shared_ptr<Budget>& budget() const { return budget_; }
  std::size_t size() const { return size_.load(); }

  /// Takes as much as is free, but at least `least` and at most `most`. It ends a wait.
  void resize(std::size_t least, std::size_t most) noexcept;
  void resize(std::size_t size) noexcept {
    if (wanted_.load() > 0 || size != size_.load()) resize(size, size);
  }
  /// True if it now has `size`. Otherwise it waits in the budget's queue, and `on_granted` is called once it has, with
  /// no lock held. A second request replaces the first, and keeps its place.
  bool request(std::size_t size, std::function<void()> on_granted) noexcept;

 private:
  friend class Budget;

  std::shared_ptr<Budget> budget_;
  // Written under the budget's mutex.
  std::atomic<std::size_t> size_ = 0;
  std::atomic<std::size_t> wanted_ = 0;
  std::function<void()> on_granted_;
};

/// A limit that several users share, usually on bytes. Requests are granted in order. One that is larger than the limit
/// is granted when nothing is in use. Any thread may call it.
class Budget : public std::enable_shared_from_this<Budget> {
 public:
  explicit Budget(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }
  std::size_t used() const { return used_.load(); }
  std::size_t free() const { return limit_ - std::min(limit_, used()); }
  /// How many reservations are not empty, and how many wait.
  std::size_t holders() const { return holders_.load(); }
  std::size_t waiters() const { return waiters_.load(); }

  /// Calls `on_release`, with no lock held, whenever a reservation shrinks. It replaces any earlier function.
  void watch(std::function<void()> on_release);

 private:
  friend class Reservation;

  void set_size(Reservation& reservation, std::size_t size);
  void grant_waiting(const Reservation& caller);
  void notify();

  const std::size_t limit_;
  Mutex mutex_;
  std::atomic<std::size_t> used_ = 0;
  std::atomic<std::size_t> holders_ = 0;
  std::atomic<std::size_t> waiters_ = 0;
  boost::intrusive::list<Reservation> queue_;
  std::function<void()> on_release_;
  std::list<std::function<void()>> notifications_;
  bool is_notifying_ = false;
};

}  // namespace rpcenv
