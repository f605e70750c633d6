#pragma once

#include <atomic>
#include <functional>

#include "dispatcher/runtime/progress.h"
#include "rpcenv/calls/caller.h"
#include "rpcenv/endpoints/endpoint_table.h"

namespace rpcenv::detail {

/// The steps in which an env finishes its work and closes its connections. Each lasts for as long as it makes progress,
/// and all end by the deadline. Any thread may call `begin`.
class Shutdown {
 public:
  Shutdown(EnvState& state, Caller& caller, EndpointTable& endpoints, Transport& transport)
      : state_(state), caller_(caller), endpoints_(endpoints), transport_(transport) {}

  /// Takes no new work, and tells the peers and the endpoints. It never blocks. A second call returns false, and only
  /// shortens the deadline.
  bool begin(Duration limit) noexcept;

  /// Blocks until the endpoints have stopped.
  void stop_endpoints();
  /// Blocks until the connections have closed.
  void flush();

 private:
  /// Blocks until the work is done, and then returns true, or until `limit`.
  using Await = std::function<bool(TimePoint limit)>;

  bool await_while_moving(const Await& await, const std::function<Progress()>& sample);
  bool finish_accepted_work();
  void give_up();
  bool is_out_of_time();

  EnvState& state_;
  Caller& caller_;
  EndpointTable& endpoints_;
  Transport& transport_;
  std::atomic<TimePoint> deadline_ = never;
};

}  // namespace rpcenv::detail
