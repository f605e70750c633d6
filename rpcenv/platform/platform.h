#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <rpcenv/detail/task.h>

#include "dispatcher/runtime/runtime.h"
#include "rpcenv/platform/tracer.h"
#include "transport/network.h"
#include "transport/network_options.h"

namespace boost::asio {
class execution_context;
}

namespace rpcenv::detail {

/// All that differs between an env in production and one in a simulation. Each env has its own.
/// Any thread may call it.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual std::shared_ptr<Runtime> runtime() = 0;
  /// Throws `io_error` or `invalid_argument`, saying what to change.
  virtual std::unique_ptr<Network> open_network(const NetworkOptions& options, Network::Warn warn) = 0;

  /// These two throw `io_error` if the system refuses a thread. The first is the execution context of the env's
  /// executors, and the second runs a callback that comes after the env's loops have ended.
  virtual boost::asio::execution_context& asio_context() = 0;
  virtual void run_late(Task work) = 0;

  /// For an env that uses TLS. `end_env` is called, unless it has gone, if the process's exit is about to take TLS
  /// away.
  virtual void before_tls_cleanup(const std::weak_ptr<const std::function<void()>>& /*end_env*/) {}

  /// Names the machine and network namespace, within which a loopback address has one meaning. Empty if not known.
  virtual std::string_view machine() const = 0;
  /// Whether the env watches the process's heap, and gives a burst's memory back.
  virtual bool trims_memory() const = 0;
  /// Null if nobody traces.
  virtual Tracer* tracer() = 0;
};

/// For an env in production.
std::shared_ptr<Platform> make_real_platform(std::optional<Detour> detour = {});

}  // namespace rpcenv::detail
