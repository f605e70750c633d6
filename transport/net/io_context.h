#pragma once

#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <kj/io.h>

#include "dispatcher/runtime/io_loop.h"

namespace rpcenv {

/// An `io_context` that is run as an `IoLoop`.
class IoContext : public boost::asio::io_context, public IoLoop {
 public:
  /// Throws a system error if the system refuses a descriptor.
  IoContext();
  ~IoContext() noexcept override = default;

  /// Like `asio::post`, but wakes the I/O thread if the loop has no owner.
  template <typename Work>
  void post_urgent(Work work) {
    boost::asio::post(*this, [this, work = std::move(work)] {
      on_post_run();
      work();
    });
    on_posted();
  }

  void interrupt() noexcept override;

 private:
  bool run_event(Wait wait) noexcept override;  // NOLINT(bugprone-exception-escape)
  void set_alarm(TimePoint time) noexcept override;
  void await_alarm() noexcept override;

  kj::AutoCloseFd alarm_;
};

}  // namespace rpcenv
