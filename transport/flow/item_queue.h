#pragma once

#include <deque>
#include <map>
#include <variant>

#include "serialization/frames/write_batch.h"
#include "transport/flow/budget.h"
#include "transport/flow/reply_queue.h"

namespace rpcenv {

/// What the streams of one connection have paid for and not yet put in a write batch, with the signals and replies
/// that must follow it. The streams take turns. For one thread at a time.
class ItemQueue {
 public:
  /// It writes to `batch`, which is full at `batch_size`, and counts the items that it holds in `unsent`.
  ItemQueue(std::size_t batch_size, WriteBatch& batch, ReplyQueue& replies, std::shared_ptr<Budget> unsent)
      : batch_size_(batch_size), batch_(batch), replies_(replies), unsent_(std::move(unsent)) {}

  void add(StreamEndId from, BodyPtr item);
  bool has(StreamEndId from) const { return lines_.contains(from); }
  /// These are for a stream that it `has`. The second returns what `Link::reply` does.
  void follow_with(const frames::Stream& signal) { lines_.at(signal.from).entries.emplace_back(signal); }
  BodyPtr follow_with(CallId call, BodyPtr reply, ReplyMode mode);
  void drop(StreamEndId from);
  void clear() { lines_.clear(); }

  bool empty() const { return lines_.empty(); }
  /// Writes for the next stream, unless it is empty.
  void write_turn();

 private:
  struct Reply {
    BodyPtr body;
  };
  struct Item {
    BodyPtr body;
    Reservation unsent;
  };
  struct Line {
    std::deque<std::variant<Item, frames::Stream, Reply>> entries;
    std::size_t written = 0;  // Of the first, which is an item.
  };

  void pass_on(CallId call, const Reply& reply);
  bool write_part(StreamEndId from, const BodyPtr& item, std::size_t& written);

  const std::size_t batch_size_;
  WriteBatch& batch_;
  ReplyQueue& replies_;
  const std::shared_ptr<Budget> unsent_;
  std::map<StreamEndId, Line> lines_;
  StreamEndId last_turn_;
  std::size_t reply_bytes_ = 0;
};

}  // namespace rpcenv
