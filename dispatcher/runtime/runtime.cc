#include "dispatcher/runtime/runtime.h"

#include <pthread.h>
#include <unistd.h>

#include <ctime>
#include <random>
#include <thread>

namespace rpcenv {
namespace {

constexpr std::size_t max_thread_name = 15;

class RealThread final : public Thread {
 public:
  RealThread(const std::string& name, std::function<void()> body) : thread_(std::move(body)) {
    pthread_setname_np(thread_.native_handle(), name.substr(0, max_thread_name).c_str());
  }
  ~RealThread() override { thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join(); }

 private:
  std::thread thread_;
};

class RealRuntime final : public Runtime {
 public:
  TimePoint now() const override { return real_now(); }

  TimePoint coarse_now() const override {
    timespec time{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return TimePoint(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
  }

  std::uint64_t random() override {
    std::random_device entropy;
    return std::uniform_int_distribution<std::uint64_t>()(entropy);
  }

  std::unique_ptr<Thread> start_thread(const std::string& name, std::function<void()> body) override {
    return std::make_unique<RealThread>(name, std::move(body));
  }

  int thread_id() const override {
    thread_local const int id = ::gettid();
    return id;
  }

  Duration turn_length() const override { return std::chrono::microseconds(500); }
  void before_turn() override {}

  void wait(std::condition_variable& signal, std::unique_lock<std::mutex>& lock, TimePoint limit,
            const WaitReason& /*reason*/) override {
    limit == never ? signal.wait(lock) : void(signal.wait_until(lock, limit));
  }

  void wake(std::condition_variable& signal, Wake whom) override {
    whom == Wake::one ? signal.notify_one() : signal.notify_all();
  }
};

}  // namespace

std::shared_ptr<Runtime> real_runtime() {
  static Runtime* const runtime = new RealRuntime;
  return {std::shared_ptr<void>(), runtime};
}

}  // namespace rpcenv
