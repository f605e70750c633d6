#include "rpcenv/stats/disconnect_log.h"

#include <algorithm>

namespace rpcenv::detail {
namespace {

constexpr std::size_t most_kept = 100;

}  // namespace

void DisconnectLog::add(const Peer& peer, const RpcError& why, TimePoint time) {
  const std::lock_guard lock(mutex_);
  counts_.add(why.code());
  if (entries_.size() == most_kept) entries_.pop_back();
  entries_.push_front({peer, why, time});
}

std::vector<Disconnect> DisconnectLog::latest(TimePoint time) const {
  const std::lock_guard lock(mutex_);
  std::vector<Disconnect> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_)
    all.push_back({entry.peer, std::max(time - entry.time, Duration::zero()), entry.why.code(), entry.why.what()});
  return all;
}

}  // namespace rpcenv::detail
