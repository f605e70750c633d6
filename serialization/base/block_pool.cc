#include "serialization/base/block_pool.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <new>
#include <utility>

#include "serialization/base/freed_memory.h"
#include "serialization/base/large_blocks.h"

namespace rpcenv {
namespace {

// AddressSanitizer must see each free.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t size_classes = 0;
#else
constexpr std::size_t size_classes = 32;
#endif
constexpr std::size_t batch_size = 64;

#ifdef __GLIBC__
// Where another malloc has taken its place, glibc's is set up by the first trim, and two first trims at once crash.
[[maybe_unused]] const int first_trim = ::malloc_trim(0);
#endif
constexpr std::size_t fetch_ahead = 3;
constexpr std::size_t most_fetched = 192;  // Larger blocks are seldom freed on another core.
constexpr std::size_t max_spare_bytes = std::size_t{4} << 20U;

// The sizes that glibc's malloc has anyway: 24, 40, 56 and so on.
constexpr std::size_t class_of(std::size_t size) { return size <= 24 ? 0 : (size - 9) / 16; }
constexpr std::size_t size_of(std::size_t size_class) { return 16 * size_class + 24; }

// Threads hand each other blocks by the batch. It lists them, so that a block need not be touched until it is used.
struct Batch {
  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    while (count > 0) ::operator delete(blocks[--count]);
  }

  std::size_t count = 0;
  Batch* next = nullptr;
  std::array<void*, batch_size> blocks{};
};

// Full batches, on their way from the threads that free to those that allocate.
class Depot {
 public:
  void put(std::size_t size_class, Batch* batch) {
    std::unique_lock lock(mutex_);
    if (bytes_ >= max_spare_bytes) {
      lock.unlock();
      delete batch;
      return note_freed(batch_size * size_of(size_class));
    }
    bytes_ += batch_size * size_of(size_class);
    batch->next = batches_[size_class].exchange(batch);
  }

  Batch* take(std::size_t size_class) {
    if (batches_[size_class].load(std::memory_order_relaxed) == nullptr) return nullptr;
    const std::lock_guard lock(mutex_);
    Batch* batch = batches_[size_class];
    if (batch == nullptr) return nullptr;
    bytes_ -= batch_size * size_of(size_class);
    batches_[size_class] = batch->next;
    return batch;
  }

  // A forked child must not find it locked.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::array<std::atomic<Batch*>, size_classes> batches_{};
  std::size_t bytes_ = 0;
};

// The unused blocks of one thread. Plain data, so that it can still be used while the thread ends.
struct Shelf {
  Batch* in_use;
  Batch* spare;  // Full or empty.
};

constinit Depot depot;
constinit thread_local std::array<Shelf, size_classes> shelves{};
constinit thread_local bool thread_is_ending = false;

[[gnu::constructor]] void lock_depot_across_forks() {
  pthread_atfork([] { depot.lock(); }, [] { depot.unlock(); }, [] { depot.unlock(); });
}

void empty_shelves_at_thread_end() {
  struct Emptier {
    ~Emptier() {
      thread_is_ending = true;
      for (Shelf& shelf : shelves) {
        delete shelf.in_use;
        delete shelf.spare;
        shelf = {};
      }
    }
  };
  thread_local const Emptier emptier;
}

// These give the shelf a batch to take from, or to put into, if they can.
bool refill(Shelf& shelf, std::size_t size_class) {
  if (thread_is_ending) return false;
  empty_shelves_at_thread_end();
  if (shelf.spare == nullptr || shelf.spare->count == 0) {
    Batch* full = depot.take(size_class);
    if (full == nullptr) return false;
    delete std::exchange(shelf.spare, full);
  }
  std::swap(shelf.in_use, shelf.spare);
  return true;
}

bool make_room(Shelf& shelf, std::size_t size_class) {
  if (thread_is_ending) return false;
  empty_shelves_at_thread_end();
  if (shelf.spare != nullptr && shelf.spare->count > 0) depot.put(size_class, std::exchange(shelf.spare, nullptr));
  if (shelf.spare == nullptr) shelf.spare = new (std::nothrow) Batch;
  std::swap(shelf.in_use, shelf.spare);
  return shelf.in_use != nullptr;
}

}  // namespace

void* allocate_block(std::size_t size) {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes) return allocate_large_block(size);
  Shelf& shelf = shelves[size_class];
  if ((shelf.in_use == nullptr || shelf.in_use->count == 0) && !refill(shelf, size_class))
    return ::operator new(size_of(size_class));
  Batch& batch = *shelf.in_use;
  const std::size_t index = --batch.count;
  if (index >= fetch_ahead) prefetch(batch.blocks[index - fetch_ahead], std::min(size, most_fetched));
  return batch.blocks[index];
}

void free_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes) return free_large_block(block, size);
  Shelf& shelf = shelves[size_class];
  if ((shelf.in_use == nullptr || shelf.in_use->count == batch_size) && !make_room(shelf, size_class))
    return ::operator delete(block);
  shelf.in_use->blocks[shelf.in_use->count++] = block;
}

void trim_memory() {
  free_kept_blocks();
  // Each spare block may be all that is in use of its page.
  for (std::size_t size_class = 0; size_class != size_classes; ++size_class) {
    while (const Batch* spare = depot.take(size_class)) delete spare;
  }
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

}  // namespace rpcenv
