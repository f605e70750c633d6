#include "driver/task_queue.h"

#include <algorithm>
#include <utility>

namespace program {

void TaskQueue::count_on(rpcenv::PeerId executor, bool is_worth_it) {
  is_worth_it ? void(executors_.insert(executor)) : void(executors_.erase(executor));
}

// One at a time, so that a long list is never held twice.
void TaskQueue::add(std::deque<Task> tasks) {
  for (; !tasks.empty(); tasks.pop_front()) new_.push_back(std::move(tasks.front()));
}

const TaskQueue::Begun* TaskQueue::take(rpcenv::PeerId executor) {
  const auto group = std::ranges::find_if(again_, [&](const auto& entry) {
    const Executors& failed_on = entry.first;
    return !failed_on.contains(executor) || std::ranges::includes(failed_on, executors_);
  });
  if (group != again_.end()) {
    const std::size_t seq = group->second.extract(group->second.begin()).value();
    if (group->second.empty()) again_.erase(group);
    return &at(seq);
  }
  if (new_.empty()) return nullptr;
  const Begun& begun = begun_[new_.front().seq] = {new_.front()};
  new_.pop_front();
  return &begun;
}

}  // namespace program
