#include "rpcenv/platform/side_thread.h"

#include <pthread.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <rpcenv/rpc_error.h>

#include "dispatcher/runtime/log.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

namespace asio = boost::asio;

SideThread::~SideThread() {
  if (!thread_.joinable()) return;
  io_->stop();
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

asio::execution_context& SideThread::context() { return started(); }

void SideThread::post(Task work) {
  asio::post(started(), [self = shared_from_this(), work = std::move(work)]() mutable { work(); });
}

asio::io_context& SideThread::started() try {
  std::call_once(once_, [this] {
    io_ = std::make_shared<asio::io_context>(1);
    const asio::steady_timer opens_the_reactor(*io_);
    thread_ = std::thread([io = io_] {
      const auto guard = asio::make_work_guard(*io);
      while (!io->stopped()) {
        try {
          io->run();
        } catch (...) {
          log_warning("a callback threw: " + printable(RpcError::from(std::current_exception()).what()));
        }
      }
    });
    pthread_setname_np(thread_.native_handle(), "rpcenv-timers");
  });
  return *io_;
} catch (const std::runtime_error& error) {
  throw RpcError(ErrorCode::io_error,
                 std::string("cannot start the thread for timers and late callbacks: ") + error.what());
}

}  // namespace rpcenv::detail
