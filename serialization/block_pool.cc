#include "serialization/block_pool.h"

#include <array>
#include <atomic>
#include <mutex>
#include <new>
#include <utility>

namespace rpcenv {
namespace {

// AddressSanitizer must see each free.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t size_classes = 0;
#else
constexpr std::size_t size_classes = 32;
#endif
constexpr std::size_t batch_size = 64;
constexpr std::size_t max_spare_bytes = std::size_t{4} << 20U;

// The sizes that glibc's malloc has anyway: 24, 40, 56 and so on.
constexpr std::size_t class_of(std::size_t size) { return size <= 24 ? 0 : (size - 9) / 16; }
constexpr std::size_t size_of(std::size_t size_class) { return 16 * size_class + 24; }

struct Block {
  Block* next;
  Block* next_batch;
};

void free_all(Block* first) {
  while (first != nullptr) ::operator delete(std::exchange(first, first->next));
}

// Full batches, on their way from the threads that free to those that allocate.
class Depot {
 public:
  void put(std::size_t size_class, Block* batch) {
    std::unique_lock lock(mutex_);
    if (bytes_ >= max_spare_bytes) {
      lock.unlock();
      return free_all(batch);
    }
    bytes_ += batch_size * size_of(size_class);
    batch->next_batch = batches_[size_class].exchange(batch);
  }

  Block* take(std::size_t size_class) {
    if (batches_[size_class].load(std::memory_order_relaxed) == nullptr) return nullptr;
    const std::lock_guard lock(mutex_);
    Block* batch = batches_[size_class];
    if (batch == nullptr) return nullptr;
    bytes_ -= batch_size * size_of(size_class);
    batches_[size_class] = batch->next_batch;
    return batch;
  }

 private:
  std::mutex mutex_;
  std::array<std::atomic<Block*>, size_classes> batches_{};
  std::size_t bytes_ = 0;
};

// What one thread has at hand. Plain data, so that it can still be used while the thread ends.
struct Shelf {
  Block* first;
  std::size_t count;
  Block* full_batch;
};

constinit Depot depot;
constinit thread_local std::array<Shelf, size_classes> shelves{};
constinit thread_local bool thread_is_ending = false;

void empty_shelves_at_thread_end() {
  struct Emptier {
    ~Emptier() {
      thread_is_ending = true;
      for (Shelf& shelf : shelves) {
        free_all(shelf.first);
        free_all(shelf.full_batch);
        shelf = {};
      }
    }
  };
  thread_local const Emptier emptier;
}

}  // namespace

void* allocate_block(std::size_t size) {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes) return ::operator new(size);
  Shelf& shelf = shelves[size_class];
  if (shelf.count == 0) {
    if (thread_is_ending) return ::operator new(size_of(size_class));
    empty_shelves_at_thread_end();
    shelf.first = shelf.full_batch != nullptr ? std::exchange(shelf.full_batch, nullptr) : depot.take(size_class);
    if (shelf.first == nullptr) return ::operator new(size_of(size_class));
    shelf.count = batch_size;
  }
  --shelf.count;
  Block* block = std::exchange(shelf.first, shelf.first->next);
  __builtin_prefetch(shelf.first, 1);  // Another core had it last.
  return block;
}

void free_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes || thread_is_ending) return ::operator delete(block);
  Shelf& shelf = shelves[size_class];
  if (shelf.count == 0) empty_shelves_at_thread_end();
  shelf.first = new (block) Block{shelf.first, nullptr};
  if (++shelf.count < batch_size) return;
  if (shelf.full_batch != nullptr) depot.put(size_class, shelf.full_batch);
  shelf = {nullptr, 0, shelf.first};
}

}  // namespace rpcenv
