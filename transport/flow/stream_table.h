#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "transport/context.h"
#include "transport/flow/stream_limit.h"
#include "transport/flow/window_pool.h"
#include "transport/weak_registry.h"

namespace rpcenv {

/// The open streams of one link, by the ends that this env has of them. Any thread may call it.
class StreamTable {
 public:
  StreamTable(TransportContext& context, Link& link)
      : context_(context), link_(link), pool_(context.options.stream_limit), unsent_(context.options.stream_limit) {}

  /// Throws `overloaded` if it is a handler's end, and there are as many of those as may be.
  void add(StreamEndId id, std::shared_ptr<Stream> stream);
  void remove(StreamEndId id);
  /// Null if it has ended.
  std::shared_ptr<Stream> find(StreamEndId id) const;
  WindowPool& pool() { return pool_; }
  /// For the items that waiting readers are given although the pool has no room. Each consumer, such as an endpoint,
  /// has its own, so one that is blocked holds up no other.
  std::shared_ptr<StreamLimit> overdraft_of(std::uint64_t consumer);
  void resume_readers(std::shared_ptr<StreamLimit> overdraft);
  /// For the items that are queued for the socket, whatever credit the peer has given.
  StreamLimit& unsent() { return unsent_; }
  void resume_writers();

  /// From the other end. Throws `bad_message` if that breaks the rules. `more` and `abort` are not its business.
  void on_signal(const frames::Stream& frame);
  void return_idle_credit() const;

 private:
  void resume(std::shared_ptr<StreamLimit> limit, void (*try_again)(Stream&));

  TransportContext& context_;
  Link& link_;
  WindowPool pool_;
  WeakRegistry<std::uint64_t, StreamLimit> overdrafts_;
  StreamLimit unsent_;
  mutable std::mutex mutex_;
  std::map<StreamEndId, std::shared_ptr<Stream>> streams_;
  std::size_t served_ = 0;
};

}  // namespace rpcenv
