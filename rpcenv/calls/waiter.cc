#include "rpcenv/calls/waiter.h"

#include "dispatcher/runtime/poller.h"

namespace rpcenv::detail {

CompletionPtr Waiter::completion() {
  class Wake final : public Completion {
   public:
    explicit Wake(std::shared_ptr<Waiter> waiter) : Completion(Place::at_once), waiter_(std::move(waiter)) {}

    void invoke(std::exception_ptr error, BodyPtr reply) override {
      waiter_->notice_.before_decision();
      {
        const std::lock_guard lock(waiter_->mutex_);
        waiter_->outcome_ = {std::move(error), std::move(reply)};
        waiter_->is_decided_ = true;
      }
      waiter_->notice_.after_decision();
      waiter_->decided_.notify_one();
    }

   private:
    std::shared_ptr<Waiter> waiter_;
  };
  return std::make_unique<Wake>(shared_from_this());
}

bool Waiter::wait_until(TimePoint limit) {
  std::unique_lock lock(mutex_);
  return decided_.wait_until(lock, limit, [this] { return is_decided_.load(); });
}

Waiter::Outcome Waiter::wait(Duration poll, const WaitReason& reason) {
  // What a poller learns is about its thread, whichever env that waits for.
  thread_local Poller poller(poll);
  poller.set_limit(poll);
  if (visit_ != nullptr) visit_->read_until(is_decided_, poller);
  const auto is_decided = [this] { return is_decided_.load(); };
  if (!is_decided() && !poller.poll(is_decided)) {
    std::unique_lock lock(mutex_);
    decided_.wait(lock, is_decided, reason);
  }
  return std::move(outcome_);
}

}  // namespace rpcenv::detail
