#include "serialization/base/large_blocks.h"

#include <malloc.h>

#include <algorithm>

#include <gtest/gtest.h>

#include <rpcenv/message_builder.h>

#include "serialization/base/block_pool.h"
#include "tests/support/test.capnp.h"

namespace test {
namespace {

constexpr std::size_t block_size = std::size_t{1} << 20U;

TEST(LargeBlocks, ShowNoByteOfAnEarlierMessage) {
  for (int round = 0; round < 3; ++round) {
    rpcenv::make_message<Number>([](Number::Builder number) {
      const auto padding = number.initPadding(block_size);
      EXPECT_EQ(std::count(padding.begin(), padding.end(), 0), block_size);
      std::fill_n(number.getPadding().begin(), block_size, 0xff);
    });
  }
}

// A sanitizer has a malloc of its own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
std::size_t allocated() { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; }

TEST(LargeBlocks, AreKeptForMessagesOfNearlyTheSameSizeUntilATrim) {
  rpcenv::trim_memory();
  const std::size_t before = allocated();
  void* const first = rpcenv::allocate_large_block(block_size + 100);
  rpcenv::free_large_block(first, block_size + 100);
  EXPECT_GT(allocated(), before + block_size);
  void* const second = rpcenv::allocate_large_block(block_size + 5000);
  EXPECT_EQ(second, first);
  EXPECT_GE(::malloc_usable_size(second), block_size + 5000);
  rpcenv::free_large_block(second, block_size + 5000);
  rpcenv::trim_memory();
  EXPECT_LT(allocated(), before + block_size / 2);
}

TEST(LargeBlocks, AreKeptOnlyUpToALimit) {
  for (const auto& [size, most_kept] : {std::pair(block_size, 8U), std::pair(20 * block_size, 3U)}) {
    rpcenv::trim_memory();
    const std::size_t before = allocated();
    std::vector<void*> blocks(20);
    for (void*& block : blocks) block = rpcenv::allocate_large_block(size);
    for (void* block : blocks) rpcenv::free_large_block(block, size);
    EXPECT_EQ((allocated() - before + size / 2) / size, most_kept);
  }
}
#endif

}  // namespace
}  // namespace test
