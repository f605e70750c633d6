#include "rpcenv/platform/platform.h"

#include <filesystem>
#include <fstream>

#include "rpcenv/platform/side_thread.h"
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

class RealPlatform final : public Platform {
 public:
  std::shared_ptr<Runtime> runtime() override { return real_runtime(); }
  std::unique_ptr<Network> open_network(const NetworkOptions& options, Network::Warn warn) override {
    return open_socket_network(options, std::move(warn));
  }
  boost::asio::execution_context& asio_context() override { return side_thread_->context(); }
  void run_late(Task work) override { side_thread_->post(std::move(work)); }
  void before_tls_cleanup(const std::weak_ptr<const std::function<void()>>& end_env) override {
    before_openssl_cleanup(end_env);
  }
  std::string_view machine() const override { return machine_; }
  bool trims_memory() const override { return true; }
  Tracer* tracer() override { return nullptr; }

 private:
  const std::shared_ptr<SideThread> side_thread_ = std::make_shared<SideThread>();
  const std::string machine_ = find_machine();
};

}  // namespace

std::shared_ptr<Platform> make_real_platform() { return std::make_shared<RealPlatform>(); }

}  // namespace rpcenv::detail
