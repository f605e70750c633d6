#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <set>

#include "serialization/frames/frames.h"

namespace rpcenv {

/// A limit on bytes that several streams share, and the streams that wait until some are free. The last item to be
/// admitted may pass it. Any thread may call it.
class StreamLimit {
 public:
  explicit StreamLimit(std::size_t limit) : limit_(limit) {}

  /// If false, the stream waits in line.
  bool admits(StreamEndId stream) {
    if (used_.load() < limit_) return true;
    const std::lock_guard lock(mutex_);
    has_waiting_ = true;
    if (used_.load() < limit_) return true;
    if (in_line_.insert(stream).second) line_.push_back(stream);
    return false;
  }

  void add(std::size_t bytes) { used_ += bytes; }
  /// Then, with no lock held, let each stream that `next` gives try again.
  void remove(std::size_t bytes) { used_ -= bytes; }

  bool may_have_next() const { return has_waiting_.load() && used_.load() < limit_; }
  /// Takes the first stream out of the line, if there is room for it.
  std::optional<StreamEndId> next() {
    const std::lock_guard lock(mutex_);
    has_waiting_ = !line_.empty();
    if (!may_have_next()) return std::nullopt;
    const StreamEndId first = line_.front();
    line_.pop_front();
    in_line_.erase(first);
    return first;
  }

 private:
  const std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
  std::atomic<bool> has_waiting_ = false;

  std::mutex mutex_;
  std::list<StreamEndId> line_;
  std::set<StreamEndId> in_line_;
};

}  // namespace rpcenv
