#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <unordered_map>

#include <rpcenv/rpc_call_context.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv::detail {

/// Asks that are answered later, by what they wait for. Those that nobody waits for any more are dropped as the same
/// peer parks others. For one thread at a time.
template <typename Key, typename Request>
class ParkedCalls {
 public:
  using Context = RpcCallContext<Request>;

  /// False if its sender has `limit` parked already.
  bool add(const Key& key, const Context& call, std::size_t limit, TimePoint time) {
    Sender& sender = senders_[call.sender().id];
    // At the limit, sweeping for each further ask would take quadratic time.
    constexpr std::chrono::milliseconds between_sweeps(100);
    const bool is_full = sender.calls.size() >= limit;
    if (is_full ? time - sender.swept >= between_sweeps : sender.calls.size() >= sender.sweep_at) sweep(sender, time);
    if (sender.calls.size() >= limit) return false;
    const auto parked = sender.calls.insert(sender.calls.end(), {call, {}});
    parked->in_index = index_.emplace(key, parked);
    return true;
  }

  template <typename Answer>
  void answer(const Key& key, Answer answer) {
    const auto [first, last] = index_.equal_range(key);
    for (auto next = first; next != last;) {
      const auto parked = next++->second;
      answer(parked->call);
      remove(senders_.at(parked->call.sender().id), parked);
    }
  }

  void drop_all_of(PeerId peer) {
    const auto sender = senders_.extract(peer);
    if (!sender) return;
    for (const Parked& parked : sender.mapped().calls) index_.erase(parked.in_index);
  }

 private:
  struct Parked;
  using Position = typename std::list<Parked>::iterator;
  using Index = std::multimap<Key, Position>;
  struct Parked {
    Context call;
    typename Index::iterator in_index;
  };
  struct Sender {
    std::list<Parked> calls;
    std::size_t sweep_at = 0;
    TimePoint swept;
  };

  void remove(Sender& sender, Position parked) {
    index_.erase(parked->in_index);
    sender.calls.erase(parked);
  }

  void sweep(Sender& sender, TimePoint time) {
    for (auto next = sender.calls.begin(); next != sender.calls.end();) {
      if (const auto parked = next++; parked->call.is_cancelled()) remove(sender, parked);
    }
    sender.sweep_at = 2 * sender.calls.size() + 1;
    sender.swept = time;
  }

  std::unordered_map<PeerId, Sender> senders_;
  Index index_;
};

}  // namespace rpcenv::detail
