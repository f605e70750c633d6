#include "rpcenv/platform/platform.h"

#include <filesystem>
#include <fstream>
#include <mutex>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <rpcenv/rpc_error.h>

#include "dispatcher/runtime/log.h"
#include "serialization/base/text.h"
#include "transport/net/openssl_sharing.h"
#include "transport/net/socket_network.h"

namespace rpcenv::detail {
namespace {

std::string find_machine() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code error;
  const std::filesystem::path network = std::filesystem::read_symlink("/proc/thread-self/ns/net", error);
  return boot.empty() || error ? "" : boot + ' ' + network.native();
}

void run_until_stopped(const std::shared_ptr<boost::asio::io_context>& io) {
  const auto guard = make_work_guard(*io);
  while (!io->stopped()) {
    try {
      io->run();
    } catch (...) {
      log_warning("a callback threw: " + printable(RpcError::from(std::current_exception()).what()));
    }
  }
}

class RealPlatform final : public Platform, public std::enable_shared_from_this<RealPlatform> {
 public:
  explicit RealPlatform(std::optional<Detour> detour) : detour_(std::move(detour)) {}
  ~RealPlatform() override {
    if (timers_) timers_->stop();
  }
  std::shared_ptr<Runtime> runtime() override { return real_runtime(); }
  std::unique_ptr<Network> open_network(const NetworkOptions& options, Network::Warn warn) override {
    NetworkOptions with_detour = options;
    with_detour.detour = detour_;
    return open_socket_network(with_detour, std::move(warn));
  }
  boost::asio::execution_context& asio_context() override { return timers(); }
  void run_late(Task work) override {
    post(timers(), [self = shared_from_this(), work = std::move(work)]() mutable { work(); });
  }
  void before_tls_cleanup(const std::weak_ptr<const std::function<void()>>& end_env) override {
    before_openssl_cleanup(end_env);
  }
  std::string_view machine() const override { return machine_; }
  bool trims_memory() const override { return true; }
  Tracer* tracer() override { return nullptr; }

 private:
  // Its thread starts at first use. It waits for the endpoints' Asio timers and sockets, and runs late callbacks.
  boost::asio::io_context& timers() try {
    std::call_once(starting_, [this] {
      timers_ = std::make_shared<boost::asio::io_context>(1);
      const boost::asio::steady_timer opens_the_reactor(*timers_);
      thread_ = runtime()->start_thread("rpcenv-timers", std::bind_front(run_until_stopped, timers_));
    });
    return *timers_;
  } catch (const std::runtime_error& error) {
    throw RpcError(ErrorCode::io_error, std::string("cannot start the thread for timers: ") + error.what());
  }

  const std::optional<Detour> detour_;
  std::once_flag starting_;
  std::shared_ptr<boost::asio::io_context> timers_;
  std::unique_ptr<Thread> thread_;
  const std::string machine_ = find_machine();
};

}  // namespace

std::shared_ptr<Platform> make_real_platform(std::optional<Detour> detour) {
  return std::make_shared<RealPlatform>(std::move(detour));
}

}  // namespace rpcenv::detail
