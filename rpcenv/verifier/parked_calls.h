#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include <rpcenv/rpc_call_context.h>

namespace rpcenv::detail {

/// Asks that are answered later, by what they wait for. One that is cancelled is dropped. For the inbox of the endpoint
/// that was asked.
template <typename Key, typename Request>
class ParkedCalls {
 public:
  /// False if its sender has `limit` parked already.
  bool add(const Key& key, const RpcCallContext<Request>& call, std::size_t limit) {
    std::size_t& count = counts_[call.sender().id];
    if (count >= limit) return false;
    ++count;
    const auto id = calls_.emplace(Id(key, ++last_number_), call).first->first;
    call.on_cancel([this, id] {
      if (const auto found = calls_.find(id); found != calls_.end()) remove(found);
    });
    return true;
  }

  void answer(const Key& key, const auto& reply_to) {
    for (auto next = calls_.lower_bound({key, 0}); next != calls_.end() && next->first.first == key; remove(next++))
      reply_to(next->second);
  }

 private:
  using Id = std::pair<Key, std::uint64_t>;

  void remove(auto parked) {
    const auto count = counts_.find(parked->second.sender().id);
    if (--count->second == 0) counts_.erase(count);
    calls_.erase(parked);
  }

  std::map<Id, RpcCallContext<Request>> calls_;
  std::unordered_map<PeerId, std::size_t> counts_;
  std::uint64_t last_number_ = 0;
};

}  // namespace rpcenv::detail
