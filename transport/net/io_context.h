#pragma once

#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include "dispatcher/runtime/io_loop.h"

namespace rpcenv {

/// An `io_context` that is run as an `IoLoop`. Outside its events, give it work only through `post`: Asio alone would
/// not wake a thread that watches the loop.
class IoContext : private boost::asio::io_context, public IoLoop {
 public:
  /// Throws a system error if the system refuses a descriptor.
  IoContext();
  ~IoContext() noexcept override = default;

  /// For making sockets and timers.
  using io_context::get_executor;

  template <typename Work>
  void post(Work work) {
    boost::asio::post(get_executor(), std::move(work));
    on_posted();
  }

  void interrupt_owner() noexcept override;

 private:
  bool run_event(Wait wait) noexcept override;  // NOLINT(bugprone-exception-escape)
  bool has_queued_events() const noexcept override;

  boost::asio::detail::scheduler& scheduler_;
};

}  // namespace rpcenv
