#pragma once

#include <filesystem>
#include <optional>

namespace rpcenv::detail {

/// The least CPU quota of this process's cgroups and their parents, in cores, as the files below `root` give it.
std::optional<double> cpu_quota(const std::filesystem::path& root);

struct CpuShare {
  int cores;  ///< The least of the CPU affinity and the quota, rounded up.
  /// The quota is less than the cores that the process may run on. Those then look idle, while polling spends the
  /// quota.
  bool is_throttled;
};
CpuShare cpu_share(const std::filesystem::path& root = "/");

}  // namespace rpcenv::detail
