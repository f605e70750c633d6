// Memory for the small objects that every message needs. One thread makes them and another frees them, which is the
// slow case of malloc; here they go back in batches. All envs share it, as they share malloc.
#pragma once

#include <cstddef>

namespace rpcenv {

void* allocate_block(std::size_t size);
/// `size` is what was asked for.
void free_block(void* block, std::size_t size) noexcept;

/// Returns to the system what the pool and malloc have to spare. It may take long, and holds up other threads' malloc.
void trim_memory();

/// A base that puts objects of its subclasses in the pool.
struct Pooled {
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* block, std::size_t size) noexcept { free_block(block, size); }
};

/// Puts the nodes of a container in the pool.
template <typename T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <typename Other>
  explicit PoolAllocator(const PoolAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept { free_block(block, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;
};

/// Starts to fetch memory that another core had last, and that this one will soon write. Any address will do.
inline void prefetch(const void* memory, std::size_t size) {
  constexpr std::size_t line = 64;
  for (std::size_t offset = 0; offset < size + line - 16; offset += line)
    __builtin_prefetch(static_cast<const char*>(memory) + offset, 1);
}

}  // namespace rpcenv
