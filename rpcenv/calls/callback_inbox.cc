#include "rpcenv/calls/callback_inbox.h"

#include "dispatcher/message_loop.h"
#include "rpcenv/calls/endpoint_state.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

class CallbackInbox::Nobody final : public Recipient {
 public:
  Nobody(Runtime& runtime, Warnings& warnings) : warnings_(warnings), stopped_(runtime) {}

  void await_stop() {
    std::unique_lock lock(mutex_);
    stopped_.wait(lock, [this] { return has_stopped_; }, {[] { return "its last callbacks to return"; }});
  }

  void on_stop() override {
    const std::lock_guard lock(mutex_);
    has_stopped_ = true;
    stopped_.notify_all();
  }

  void report(const std::exception_ptr& thrown) noexcept override {
    warnings_.log(fmt::format("a callback threw: {}", RpcError::from(thrown).what()));
  }

 private:
  Warnings& warnings_;
  std::mutex mutex_;
  Condition stopped_;
  bool has_stopped_ = false;
};

CallbackInbox::CallbackInbox(Inbox::Concurrency concurrency, std::shared_ptr<MessageLoop> loop, Warnings& warnings)
    : nobody_(std::make_shared<Nobody>(loop->runtime(), warnings)), inbox_(std::make_shared<Inbox>(concurrency)) {
  inbox_->start(std::move(loop), nobody_);
}

void CallbackInbox::post(Task work) {
  MessageQueue one(make_callback(nullptr, [work = std::move(work)]() mutable { work(); }));
  std::ignore = inbox_->post_work(one);
}

void CallbackInbox::close() {
  inbox_->close();
  nobody_->await_stop();
}

}  // namespace rpcenv::detail
