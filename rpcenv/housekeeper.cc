#include "rpcenv/housekeeper.h"

#include <pthread.h>

namespace rpcenv::detail {
namespace {

constexpr std::chrono::milliseconds quiet_time(500);
constexpr std::uint64_t quiet_bytes = std::uint64_t{2} << 20U;

}  // namespace

Housekeeper::~Housekeeper() {
  if (!thread_.joinable()) return;
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

void Housekeeper::start(Chores chores) {
  thread_ = std::thread([this, chores = std::move(chores)] { run(chores); });
  pthread_setname_np(thread_.native_handle(), "rpcenv-keeper");
}

void Housekeeper::begin_shutdown() {
  const std::lock_guard lock(mutex_);
  must_shut_down_ = true;
  changed_.notify_all();
}

void Housekeeper::await_end() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return has_ended_; });
  std::thread ended = std::move(thread_);
  lock.unlock();
  if (ended.joinable()) ended.join();
}

void Housekeeper::run(const Chores& chores) {
  std::unique_lock lock(mutex_);
  while (await_quiet(lock)) {
    has_burst_ = false;
    lock.unlock();
    chores.after_burst();
    lock.lock();
  }
  lock.unlock();
  chores.shut_down();
  lock.lock();
  has_ended_ = true;
  changed_.notify_all();
}

// Waits for a burst and then for its end. False if the shutdown comes first.
bool Housekeeper::await_quiet(std::unique_lock<std::mutex>& lock) {
  changed_.wait(lock, [this] { return has_burst_ || must_shut_down_; });
  for (;;) {
    const std::uint64_t before = total_freed();
    if (changed_.wait_for(lock, quiet_time, [this] { return must_shut_down_; })) return false;
    if (total_freed() - before < quiet_bytes) return true;
  }
}

}  // namespace rpcenv::detail
