// Tests wait on conditions. The limit only turns a hang into a failure.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

namespace test {

using namespace std::chrono_literals;

inline constexpr std::chrono::seconds patience(60);

template <typename Condition>
[[nodiscard]] bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
    if (condition()) return true;
  }
  return false;
}

/// Values from any thread, for the test's own.
template <typename T>
class Queue {
 public:
  void push(T value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
    changed_.notify_all();
  }

  T next() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, patience, [this] { return !values_.empty(); }))
      throw std::runtime_error("nothing came");
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  std::vector<T> next(std::size_t count) {
    std::vector<T> values;
    while (values.size() < count) values.push_back(next());
    return values;
  }

  /// What has come and has not been taken.
  std::vector<T> rest() {
    const std::lock_guard lock(mutex_);
    return {values_.begin(), values_.end()};
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<T> values_;
};

/// Holds handlers until it is opened.
class Gate {
 public:
  void pass() {
    std::unique_lock lock(mutex_);
    ++arrivals_;
    changed_.notify_all();
    changed_.wait_for(lock, patience, [this] { return is_open_; });
    ++departures_;
  }

  [[nodiscard]] bool is_reached_by(int count) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [&] { return arrivals_ >= count; });
  }

  int waiting() {
    const std::lock_guard lock(mutex_);
    return arrivals_ - departures_;
  }

  void open() {
    const std::lock_guard lock(mutex_);
    is_open_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrivals_ = 0;
  int departures_ = 0;
  bool is_open_ = false;
};

}  // namespace test
