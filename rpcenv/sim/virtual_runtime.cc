#include "rpcenv/sim/virtual_runtime.h"

namespace rpcenv::sim {
namespace {

class JoinAtEnd final : public Thread {
 public:
  JoinAtEnd(Scheduler& scheduler, std::shared_ptr<VirtualThread> thread)
      : scheduler_(scheduler), thread_(std::move(thread)) {}
  ~JoinAtEnd() override {
    if (thread_) scheduler_.join(*thread_);
  }

 private:
  Scheduler& scheduler_;
  const std::shared_ptr<VirtualThread> thread_;
};

}  // namespace

std::unique_ptr<Thread> VirtualRuntime::start_thread(const std::string& name, std::function<void()> body) {
  return std::make_unique<JoinAtEnd>(scheduler_, scheduler_.start_thread(process_, name, std::move(body)));
}

// No wake-up is lost between the unlock and the wait, since no other thread runs.
void VirtualRuntime::wait(std::condition_variable& signal, std::unique_lock<std::mutex>& lock, TimePoint limit,
                          const WaitReason& reason) {
  lock.unlock();
  scheduler_.wait(&signal, limit, reason);
  lock.lock();
}

}  // namespace rpcenv::sim
