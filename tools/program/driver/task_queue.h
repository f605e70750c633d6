#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <set>

#include <rpcenv/peer.h>

#include "job/task_file.h"

namespace program {

/// The tasks that are not finished. One that was put back goes before new ones, and waits for an executor on which it
/// has not failed, if there is such a one.
class TaskQueue {
 public:
  using Executors = std::set<rpcenv::PeerId>;

  /// A task from its first launch on.
  struct Begun {
    Task task;
    std::size_t failures = 0;
    std::size_t losses = 0;
    Executors failed_on = {};
  };

  /// Whether it is worth a wait.
  void count_on(rpcenv::PeerId executor, bool is_worth_it);

  void add(std::deque<Task> tasks);
  /// Null if there is none for it.
  const Begun* take(rpcenv::PeerId executor);
  Begun& at(std::size_t seq) { return begun_.at(seq); }
  void put_back(std::size_t seq) { again_[at(seq).failed_on].insert(seq); }
  void finish(std::size_t seq) { begun_.erase(seq); }
  /// Every task that has begun and has a lower Seq is finished.
  std::size_t first_unfinished() const { return begun_.empty() ? SIZE_MAX : begun_.begin()->first; }

 private:
  std::deque<Task> new_;
  std::map<std::size_t, Begun> begun_;
  std::map<Executors, std::set<std::size_t>> again_;  // By where they have failed. None is empty.
  Executors executors_;
};

}  // namespace program
