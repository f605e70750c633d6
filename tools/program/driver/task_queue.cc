#include "driver/task_queue.h"

#include <algorithm>
#include <utility>

namespace program {

std::optional<std::size_t> TaskQueue::take(rpcenv::PeerId executor) {
  const auto group = std::ranges::find_if(again_, [&](const auto& entry) {
    const Executors& failed_on = entry.first;
    return !failed_on.contains(executor) || std::ranges::includes(failed_on, executors_);
  });
  if (group != again_.end()) {
    const std::size_t task = group->second.extract(group->second.begin()).value();
    if (group->second.empty()) again_.erase(group);
    return task;
  }
  if (new_.empty()) return std::nullopt;
  return std::exchange(new_, new_.subspan(1)).front();
}

}  // namespace program
