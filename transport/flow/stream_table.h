#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "transport/context.h"
#include "transport/flow/budget.h"
#include "transport/weak_registry.h"

namespace rpcenv {

/// The open streams of one link, by the ends that this env has of them. Any thread may call it.
class StreamTable {
 public:
  StreamTable(TransportContext& context, Link& link)
      : context_(context),
        link_(link),
        unread_(std::make_shared<Budget>(context.options.stream_limit)),
        unsent_(std::make_shared<Budget>(context.options.stream_limit)) {}

  /// Throws `overloaded` if it is a handler's end, and there are as many of those as may be.
  void add(StreamEndId id, std::shared_ptr<Stream> stream);
  void remove(StreamEndId id);
  /// Null if it has ended.
  std::shared_ptr<Stream> find(StreamEndId id) const;
  /// The budget from which the readers extend their windows.
  const std::shared_ptr<Budget>& unread() const { return unread_; }
  /// A reader that waits gets its next item from this reserve when `unread` is used up. Each consumer, such as an
  /// endpoint, has its own, so a blocked one delays no other.
  std::shared_ptr<Budget> reserve_of(std::uint64_t consumer) {
    return reserves_.find_or_make(consumer, unread_->limit() / 4);
  }
  /// Bounds the items that are queued for the socket, whatever credit the peer has given.
  const std::shared_ptr<Budget>& unsent() const { return unsent_; }

  /// When bytes of a download last arrived. Downloads share the link, so bytes of one are progress for all.
  std::atomic<TimePoint> download_progress = TimePoint();

  /// From the other end. Throws `bad_message` if that breaks the rules. `more` and `abort` are not its business.
  void on_signal(const frames::Stream& frame);
  void return_idle_credit() const;

 private:
  TransportContext& context_;
  Link& link_;
  const std::shared_ptr<Budget> unread_;
  const std::shared_ptr<Budget> unsent_;
  WeakRegistry<std::uint64_t, Budget> reserves_;
  mutable std::mutex mutex_;
  std::map<StreamEndId, std::shared_ptr<Stream>> streams_;
  std::size_t served_ = 0;
};

}  // namespace rpcenv
