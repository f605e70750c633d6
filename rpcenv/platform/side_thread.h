#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include <rpcenv/detail/task.h>

namespace boost::asio {
class execution_context;
class io_context;
}  // namespace boost::asio

namespace rpcenv::detail {

/// The execution context of an env's executors: it waits for the timers and sockets that endpoints make, and runs
/// callbacks that come after the env's end. It starts at first use, and lasts while anything holds it.
/// Any thread may call it.
class SideThread : public std::enable_shared_from_this<SideThread> {
 public:
  SideThread() = default;
  SideThread(const SideThread&) = delete;
  SideThread& operator=(const SideThread&) = delete;
  ~SideThread();

  /// These start it, and throw `io_error` if the system refuses that.
  boost::asio::execution_context& context();
  void post(Task work);

 private:
  boost::asio::io_context& started();

  std::once_flag once_;
  std::shared_ptr<boost::asio::io_context> io_;
  std::thread thread_;
};

}  // namespace rpcenv::detail
