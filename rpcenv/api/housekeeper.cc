#include "rpcenv/api/housekeeper.h"

namespace rpcenv::detail {
namespace {

constexpr std::chrono::milliseconds quiet_time(500);
constexpr std::uint64_t quiet_bytes = std::uint64_t{2} << 20U;

}  // namespace

Housekeeper::Housekeeper(Platform& platform) : runtime_(*platform.runtime()) {
  if (!platform.trims_memory()) return;
  watch_.emplace([this] {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(has_burst_, true)) changed_.notify_all();
  });
}

void Housekeeper::start(Chores chores) {
  thread_ = runtime_.start_thread("rpcenv-keeper", [this, chores = std::move(chores)] { run(chores); });
}

void Housekeeper::begin_shutdown() {
  const std::lock_guard lock(mutex_);
  must_shut_down_ = true;
  changed_.notify_all();
}

bool Housekeeper::await_end(TimePoint limit) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, limit, [this] { return has_ended_; }, {[] { return "the end of an env"; }}))
    return false;
  const std::unique_ptr<Thread> joined = std::move(thread_);
  lock.unlock();
  return true;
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
    if (changed_.wait_until(lock, runtime_.now() + quiet_time, [this] { return must_shut_down_; })) return false;
    if (total_freed() - before < quiet_bytes) return true;
  }
}

}  // namespace rpcenv::detail
