#pragma once

#include <memory>

#include "rpcenv/sim/scheduler.h"

namespace rpcenv::sim {

/// The time, the random numbers and the threads that a scheduler gives one process, or gives nobody's threads.
class VirtualRuntime final : public Runtime {
 public:
  VirtualRuntime(Scheduler& scheduler, Process* process) : scheduler_(scheduler), process_(process) {}

  TimePoint now() const override { return scheduler_.now(); }
  TimePoint coarse_now() const override { return now(); }
  std::uint64_t random() override { return scheduler_.below(UINT64_MAX); }

  std::unique_ptr<Thread> start_thread(const std::string& name, std::function<void()> body) override;
  int thread_id() const override { return 0; }
  Duration turn_length() const override { return Duration::zero(); }
  void before_turn() override { scheduler_.yield(); }

  void wait(std::condition_variable& signal, std::unique_lock<std::mutex>& lock, TimePoint limit,
            const WaitReason& reason) override;
  void wake(std::condition_variable& signal, Wake whom) override { scheduler_.wake(&signal, whom); }

 private:
  Scheduler& scheduler_;
  Process* const process_;
};

}  // namespace rpcenv::sim
