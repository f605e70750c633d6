#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <variant>

#include <boost/unordered/unordered_flat_map.hpp>

#include "transport/link.h"

namespace rpcenv {

/// The asks that came over one link and are not yet answered, each with a `Note` of the link's, and which of them their
/// asker has withdrawn. For one thread at a time, except `any_cancelled`.
template <typename Note = std::monostate>
class OpenCalls {
 public:
  /// False if it is open already.
  bool open(CallId call, Note note = {}) { return calls_.emplace(call, Entry{note}).second; }

  /// Null if it is not open. Valid until the next `open` or `close`.
  Note* find(CallId call) {
    const auto found = calls_.find(call);
    return found == calls_.end() ? nullptr : &found->second.note;
  }

  /// Keeps `watcher` until the call is cancelled or closed.
  void watch(CallId call, CancelWatcher watcher) {
    if (calls_.contains(call)) watchers_[call] = std::move(watcher);
  }

  /// Returns its watcher, if it has one.
  [[nodiscard]] CancelWatcher cancel(CallId call) {
    const auto found = calls_.find(call);
    if (found != calls_.end() && !std::exchange(found->second.is_cancelled, true)) ++cancelled_;
    const auto watcher = watchers_.extract(call);
    return watcher ? std::move(watcher.mapped()) : nullptr;
  }
  std::map<CallId, CancelWatcher> take_watchers() { return std::exchange(watchers_, {}); }

  /// Returns its note, unless it was not open.
  std::optional<Note> close(CallId call) {
    const auto found = calls_.find(call);
    if (found == calls_.end()) return std::nullopt;
    const auto [note, is_cancelled] = found->second;
    if (is_cancelled) --cancelled_;
    calls_.erase(found);
    watchers_.erase(call);
    return note;
  }

  bool is_cancelled(CallId call) const {
    if (!any_cancelled()) return false;
    const auto found = calls_.find(call);
    return found != calls_.end() && found->second.is_cancelled;
  }

  /// Spares the usual caller a lock.
  bool any_cancelled() const { return cancelled_.load() > 0; }

  void shrink() {
    if (calls_.empty()) calls_.rehash(0);
  }

 private:
  struct Entry {
    Note note;
    bool is_cancelled = false;
  };

  boost::unordered_flat_map<CallId, Entry> calls_;
  std::map<CallId, CancelWatcher> watchers_;
  std::atomic<std::size_t> cancelled_ = 0;
};

}  // namespace rpcenv
