#include "serialization/base/large_blocks.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <mutex>
#include <utility>

#include "serialization/base/freed_memory.h"

namespace rpcenv {
namespace {

// AddressSanitizer must see each free.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t smallest_kept_block = largest_kept_block + 1;
#else
constexpr std::size_t smallest_kept_block = std::size_t{64} << 10U;
#endif
constexpr std::size_t max_kept_bytes = 2 * largest_kept_block;

struct Block {
  void* start;
  std::size_t size;
};

constinit std::mutex mutex;
constinit std::array<Block, 8> kept{};  // The newest first. An empty place has size 0.

[[gnu::constructor]] void lock_across_forks() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

bool is_kept(std::size_t size) { return size >= smallest_kept_block && size <= largest_kept_block; }

// Up by less than a sixteenth, so that messages of nearly the same size share blocks.
std::size_t rounded(std::size_t size) {
  const std::size_t step = std::bit_floor(size) / 16;
  return (size + step - 1) / step * step;
}

// From this size malloc maps fresh memory each time. In small pages, filling and unmapping it would hold up an I/O
// thread for tens of milliseconds.
void* allocate_fresh(std::size_t size) {
  constexpr std::size_t always_mapped = std::size_t{32} << 20U;
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  void* const block = ::operator new(size);
  void* start = block;
  if (size >= always_mapped && std::align(huge_page, huge_page, start, size) != nullptr) {
    ::madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
  }
  return block;
}

// Puts `newest` first, and frees the oldest blocks until the rest fit in `limit`.
void keep(Block newest, std::size_t limit) {
  std::array<Block, kept.size() + 1> all{newest};
  {
    const std::lock_guard lock(mutex);
    std::ranges::copy(std::exchange(kept, {}), all.begin() + 1);
    Block* place = kept.data();
    for (Block& block : all) {
      if (block.size == 0 || block.size > limit || place == kept.data() + kept.size()) continue;
      limit -= block.size;
      *place++ = std::exchange(block, {});
    }
  }
  for (const Block& block : all) ::operator delete(block.start);
}

}  // namespace

void* allocate_large_block(std::size_t size) {
  if (!is_kept(size)) return allocate_fresh(size);
  std::unique_lock lock(mutex);
  Block* const found = std::ranges::find(kept, rounded(size), &Block::size);
  if (found != kept.end()) return std::exchange(*found, {}).start;
  lock.unlock();
  return allocate_fresh(rounded(size));
}

void free_large_block(void* block, std::size_t size) noexcept {
  is_kept(size) ? keep({block, rounded(size)}, max_kept_bytes) : ::operator delete(block);
  note_freed(size);
}

void free_kept_blocks() noexcept { keep({}, 0); }

}  // namespace rpcenv
