#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "serialization/base/mutex.h"
#include "transport/link.h"

namespace rpcenv {

/// The asks that came over one link and have not been answered, and which of them are cancelled. Its link's `Mutex`
/// guards it, so watchers run after that is released.
class OpenCalls {
 public:
  void open(CallId call) { is_cancelled_.emplace(call, false); }

  void close(CallId call) {
    const auto found = is_cancelled_.find(call);
    if (found == is_cancelled_.end()) return;
    if (found->second) --cancelled_;
    is_cancelled_.erase(found);
    watchers_.erase(call);
  }

  void cancel(CallId call) {
    const auto found = is_cancelled_.find(call);
    if (found != is_cancelled_.end() && !std::exchange(found->second, true)) ++cancelled_;
    if (auto watcher = watchers_.extract(call)) tell(std::move(watcher.mapped()));
  }

  void on_link_end(const RpcError& why) {
    why_ended_ = why;
    for (auto& [call, watcher] : std::exchange(watchers_, {})) tell(std::move(watcher));
  }

  /// See `Link`.
  void watch(CallId call, CancelWatcher watcher) {
    if (why_ended_ || is_cancelled(call)) return tell(std::move(watcher));
    if (is_cancelled_.contains(call)) watchers_[call] = std::move(watcher);
  }

  bool is_cancelled(CallId call) const {
    const auto found = any_cancelled() ? is_cancelled_.find(call) : is_cancelled_.end();
    return found != is_cancelled_.end() && found->second;
  }
  /// It needs no lock.
  bool any_cancelled() const { return cancelled_.load() > 0; }

  void shrink() {
    if (is_cancelled_.empty()) is_cancelled_.rehash(0);
  }

 private:
  void tell(CancelWatcher watcher) const {
    const RpcError why = why_ended_.value_or(RpcError(ErrorCode::cancelled, "the asker no longer waits for it"));
    when_unlocked([watcher = std::move(watcher), why] { watcher(why); });
  }

  boost::unordered_flat_map<CallId, bool> is_cancelled_;
  std::map<CallId, CancelWatcher> watchers_;
  std::atomic<std::size_t> cancelled_ = 0;
  std::optional<RpcError> why_ended_;
};

}  // namespace rpcenv
