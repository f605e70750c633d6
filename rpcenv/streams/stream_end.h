#pragma once

#include <cstdint>
#include <memory>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/ref_state.h"
#include "transport/flow/stream.h"

namespace rpcenv::detail {

/// What the two ends of a stream share: reads and writes, whose waits are calls like any other. Any thread may call it.
class StreamEnd : protected RefsEnv, public Stream {
 public:
  /// `route` leads to the other end, or is null. `read_type` is that of the items that come, or 0 for any.
  StreamEnd(std::shared_ptr<Caller> user, RoutePtr route, std::uint64_t read_type);

  /// Throws `env_stopped` in a forked child.
  Caller& live_caller() const;
  /// Starts one of the waits below, for a completion token.
  void start(CallRequest wait, CompletionPtr completion) const {
    caller->start(std::move(wait), std::move(completion));
  }

  BodyPtr read();
  /// Succeeds once `take` need not wait.
  CallRequest wait_for_item() { return wait_for(Purpose::item); }
  /// Blocks for one of these waits.
  void await(CallRequest wait) const;
  BodyPtr take();

  void write(const BodyPtr& item);
  CallRequest wait_to_write(BodyPtr item);
  /// Succeeds once an item of `size` bytes would not wait, so that a writer need not make it before.
  CallRequest wait_for_room(std::size_t size) { return wait_for(Purpose::room, size); }

  void abort(const RpcError& why) final;

 protected:
  enum class Purpose : std::uint8_t { item, room, reply };

  CallRequest wait_for(Purpose purpose, std::size_t size = 0);
  const RoutePtr& route() const { return route_; }
  /// `why`, with the name of this stream before it.
  virtual RpcError describe(const RpcError& why) const = 0;
  /// These surround the telling of both halves.
  virtual void before_abort() {}
  virtual void on_aborted() = 0;

 private:
  class Wait;

  const RoutePtr route_;
  const std::uint64_t read_type_;
};

}  // namespace rpcenv::detail
