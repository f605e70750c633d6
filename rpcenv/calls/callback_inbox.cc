#include "rpcenv/calls/callback_inbox.h"

#include <future>

#include "rpcenv/calls/work_message.h"
#include "serialization/base/refusals.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

class CallbackInbox::Nobody final : public Recipient {
 public:
  explicit Nobody(Warnings& warnings) : warnings_(warnings) {}

  void on_stop() override { stopped.set_value(); }
  void report(const std::exception_ptr& thrown) noexcept override {
    persist([&] { warnings_.log(fmt::format("a callback threw: {}", RpcError::from(thrown).what())); });
  }

  std::promise<void> stopped;

 private:
  Warnings& warnings_;
};

CallbackInbox::CallbackInbox(Inbox::Concurrency concurrency, std::shared_ptr<MessageLoop> loop, Warnings& warnings)
    : nobody_(std::make_shared<Nobody>(warnings)), inbox_(std::make_shared<Inbox>(concurrency)) {
  inbox_->start(std::move(loop), nobody_);
}

void CallbackInbox::post(WorkPtr work) {
  MessageQueue one(make_work_message(nullptr, [work = std::move(work)] { work->run(); }));
  std::ignore = inbox_->post_work(one);
}

void CallbackInbox::close() {
  inbox_->close();
  nobody_->stopped.get_future().wait();
}

}  // namespace rpcenv::detail
