#include "rpcenv/settings/cpu_share.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include <rpcenv/rpc_conf.h>

namespace rpcenv {
namespace detail {
namespace {

namespace fs = std::filesystem;

// Version 2 of cgroups has one file, and version 1 has two. No limit is "max" or -1.
std::optional<double> quota_in(const std::string& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> least;
  std::ifstream groups(root.native() + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root.native() + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // In a container the mount may be the group itself, so a level that is missing is no fault.
    for (std::string group = path;; group.erase(group.rfind('/'))) {
      if (const auto quota = quota_in(mount + group)) least = std::min(least.value_or(*quota), *quota);
      if (group.find('/') == std::string::npos) break;
    }
  }
  return least;
}

CpuShare cpu_share(const fs::path& root) {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int cores = is_known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency());
  const double share = std::min<double>(cores, cpu_quota(root).value_or(cores));
  return {std::max(1, static_cast<int>(std::ceil(share))), share < cores};
}

}  // namespace detail

int usable_cores() { return detail::cpu_share().cores; }

}  // namespace rpcenv
