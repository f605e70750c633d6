#pragma once

#include <filesystem>
#include <optional>

namespace rpcenv::detail {

/// The least CPU quota of this process's cgroups and their parents, in cores rounded up, as the files below `root` give
/// it.
std::optional<int> cpu_quota(const std::filesystem::path& root);

}  // namespace rpcenv::detail
