#include "rpcenv/callback_inbox.h"

#include <future>

#include "rpcenv/work_message.h"
#include "serialization/refusals.h"
#include "serialization/text.h"

namespace rpcenv::detail {
namespace {

class Nobody final : public Recipient {
 public:
  explicit Nobody(Warnings& warnings) : warnings_(warnings) {}

  void report(const std::exception_ptr& thrown) noexcept override {
    persist([&] { warnings_.log(fmt::format("a callback threw: {}", RpcError::from(thrown).what())); });
  }

 private:
  Warnings& warnings_;
};

}  // namespace

CallbackInbox::CallbackInbox(Inbox::Concurrency concurrency, std::shared_ptr<MessageLoop> loop, Warnings& warnings)
    : inbox_(std::make_shared<Inbox>(concurrency)) {
  inbox_->start(std::move(loop), std::make_shared<Nobody>(warnings), make_work_message(nullptr, [] {}));
}

void CallbackInbox::post(WorkPtr work) {
  MessageQueue one(make_work_message(nullptr, [work = std::move(work)] { work->run(); }));
  std::ignore = inbox_->post_work(one);
}

void CallbackInbox::close() {
  persist([this] {
    std::promise<void> closed;
    const std::future<void> done = closed.get_future();
    inbox_->close(
        make_work_message<Alone::yes>(nullptr, [closed = std::move(closed)]() mutable { closed.set_value(); }));
    done.wait();
  });
}

}  // namespace rpcenv::detail
