// Memory for the small objects that every message needs. One thread makes them and another frees them, which is the
// slow case of malloc; here they go back in batches. All envs share it, as they share malloc.
#pragma once

#include <cstddef>

namespace rpcenv {

void* allocate_block(std::size_t size);
/// `size` is what was asked for.
void free_block(void* block, std::size_t size) noexcept;

/// A base that puts objects of its subclasses in the pool.
struct Pooled {
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* block, std::size_t size) noexcept { free_block(block, size); }
};

}  // namespace rpcenv
