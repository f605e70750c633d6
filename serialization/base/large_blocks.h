// Memory for large messages. Malloc gives such blocks back to the system so readily that each message would pay a page
// fault for every 4 KiB. So the last few that were freed are kept, for all envs of the process.
#pragma once

#include <cstddef>

namespace rpcenv {

/// Blocks above this size are not kept.
inline constexpr std::size_t largest_kept_block = std::size_t{32} << 20U;

/// The block may still hold the bytes of an earlier message.
void* allocate_large_block(std::size_t size);
/// `size` is what was asked for.
void free_large_block(void* block, std::size_t size) noexcept;
void free_kept_blocks() noexcept;

}  // namespace rpcenv
