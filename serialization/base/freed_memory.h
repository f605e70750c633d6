// Counts what messages give back to malloc, which keeps it from the system until it is told to trim.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace rpcenv {

/// Any thread may call these.
void note_freed(std::size_t bytes) noexcept;
/// By all envs of the process so far, to within a MiB for each thread.
std::uint64_t total_freed() noexcept;

/// While it lives, `on_burst` is called for every 16 MiB that are freed: on the freeing thread, under any lock.
/// In a forked child, those of the parent are not called, and must not be destroyed.
class FreedMemoryWatch {
 public:
  explicit FreedMemoryWatch(std::function<void()> on_burst);
  FreedMemoryWatch(const FreedMemoryWatch&) = delete;
  FreedMemoryWatch& operator=(const FreedMemoryWatch&) = delete;
  ~FreedMemoryWatch();

 private:
  friend void note_freed(std::size_t bytes) noexcept;

  const std::function<void()> on_burst_;
  FreedMemoryWatch* next_ = nullptr;
};

}  // namespace rpcenv
