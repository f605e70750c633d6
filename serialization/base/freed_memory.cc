#include "serialization/base/freed_memory.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <utility>

namespace rpcenv {
namespace {

constexpr std::size_t counting_step = std::size_t{1} << 20U;
constexpr std::uint64_t burst = std::uint64_t{16} << 20U;

constinit thread_local std::size_t uncounted = 0;
constinit std::atomic<std::uint64_t> total = 0;
constinit std::mutex watches_mutex;
constinit FreedMemoryWatch* first_watch = nullptr;

[[gnu::constructor]] void drop_watches_at_fork() {
  pthread_atfork([] { watches_mutex.lock(); }, [] { watches_mutex.unlock(); },
                 [] {
                   first_watch = nullptr;
                   watches_mutex.unlock();
                 });
}

}  // namespace

void note_freed(std::size_t bytes) noexcept {
  if ((uncounted += bytes) < counting_step) return;
  const std::size_t added = std::exchange(uncounted, 0);
  if (total.fetch_add(added) % burst + added < burst) return;
  const std::lock_guard lock(watches_mutex);
  for (const FreedMemoryWatch* watch = first_watch; watch != nullptr; watch = watch->next_) watch->on_burst_();
}

std::uint64_t total_freed() noexcept { return total.load(); }

FreedMemoryWatch::FreedMemoryWatch(std::function<void()> on_burst) : on_burst_(std::move(on_burst)) {
  const std::lock_guard lock(watches_mutex);
  next_ = std::exchange(first_watch, this);
}

FreedMemoryWatch::~FreedMemoryWatch() {
  const std::lock_guard lock(watches_mutex);
  FreedMemoryWatch** link = &first_watch;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

}  // namespace rpcenv
