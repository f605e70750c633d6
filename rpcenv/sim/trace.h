#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>

#include <rpcenv/peer.h>

#include "rpcenv/sim/scheduler.h"

namespace rpcenv::sim {

/// What has happened in a cluster, a line at a time. Any thread may call it.
class Trace {
 public:
  explicit Trace(const Scheduler& clock) : clock_(clock) {}

  void add(std::string_view text);
  /// The last `most` lines.
  std::string text(std::size_t most = SIZE_MAX) const;

  /// What the lines call each env.
  void set_name(PeerId env, const std::string& name);
  std::string name_of(PeerId env) const;

 private:
  const Scheduler& clock_;
  mutable std::mutex mutex_;
  std::deque<std::string> lines_;
  std::map<PeerId, std::string> names_;
};

}  // namespace rpcenv::sim
