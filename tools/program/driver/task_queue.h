#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>

#include <rpcenv/peer.h>

namespace program {

/// The tasks that wait for a slot. One that was put back goes before new ones, and waits for an executor on which it
/// has not failed, if there is such a one.
class TaskQueue {
 public:
  using Executors = std::set<rpcenv::PeerId>;

  explicit TaskQueue(std::span<const std::size_t> tasks) : new_(tasks) {}

  void add_executor(rpcenv::PeerId executor) { executors_.insert(executor); }
  void remove_executor(rpcenv::PeerId executor) { executors_.erase(executor); }

  std::optional<std::size_t> take(rpcenv::PeerId executor);
  void put_back(std::size_t task, const Executors& failed_on) { again_[failed_on].insert(task); }

 private:
  std::span<const std::size_t> new_;
  std::map<Executors, std::set<std::size_t>> again_;  // By where they have failed. None is empty.
  Executors executors_;
};

}  // namespace program
