#include "rpcenv/calls/completions.h"

#include <mutex>

#include "dispatcher/runtime/log.h"
#include "rpcenv/calls/request_context.h"
#include "rpcenv/calls/work_message.h"
#include "serialization/base/mutex.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// The work waits until this thread has left the executor, whose owner may destroy it as soon as the work has run.
template <typename Finish>
void post_to_own_executor(Completion& completion, Finish finish) try {
  const auto posting = std::make_shared<std::mutex>();
  const std::lock_guard lock(*posting);
  completion.post([posting, finish = std::move(finish)]() mutable {
    std::unique_lock(*posting).unlock();
    finish();
  });
} catch (...) {
  log_warning("an executor threw: " + printable(RpcError::from(std::current_exception()).what()));
}

}  // namespace

Completions::Completions(Platform& platform, const MessageLoops& loops, Warnings& warnings)
    : platform_(platform), futures_(Inbox::Concurrency::serial, loops.internal(), warnings) {
  callbacks_.reserve(call_shards);
  while (callbacks_.size() < call_shards)
    callbacks_.emplace_back(Inbox::Concurrency::concurrent, loops.shared(), warnings);
}

// If the thread for it is refused, a late callback is destroyed unrun.
Completions::Batch::~Batch() {
  try {
    flush();
  } catch (const std::exception&) {
  }
}

void Completions::Batch::complete(OutgoingCall&& call, std::exception_ptr error, BodyPtr reply) {
  Completion& completion = *call.completion;
  if (completion.place == Completion::Place::at_once) return completion.invoke(std::move(error), std::move(reply));

  CallOwner* const owner = call.owner.get();
  const std::size_t shard = shard_of(call.route->peer);
  // An executor that is not run must not hold up its endpoint's stop.
  StopDelay until_posted = completion.place == Completion::Place::own_executor ? std::move(call.owner) : StopDelay();
  auto finish = [call = std::move(call), error = std::move(error), reply = std::move(reply)]() mutable {
    if (reply) error = check_reply(call.kind, *call.route, *reply);
    if (error) reply.reset();
    const ContextScope scope({.is_accepted_work = call.is_accepted_work});
    call.completion->invoke(std::move(error), std::move(reply));
  };
  if (completion.place == Completion::Place::own_executor) {
    flush();
    auto post = [&completion, finish = std::move(finish), delay = std::move(until_posted)]() mutable {
      post_to_own_executor(completion, std::move(finish));
    };
    // An inbox gets it at once, so that it keeps its place among the messages of its peer.
    completion.posts_to_endpoint() ? post() : when_unlocked(std::move(post));
  } else if (owner != nullptr) {
    add(owner->inbox(), Kind::endpoint_work, make_work_message(owner, std::move(finish)));
  } else {
    CallbackInbox& inbox =
        completion.place == Completion::Place::internal ? completions_.futures_ : completions_.callbacks_[shard];
    add(inbox.inbox(), Kind::callback, make_work_message(nullptr, std::move(finish)));
  }
}

void Completions::Batch::add(Inbox& inbox, Kind kind, std::unique_ptr<InboxMessage> message) {
  if (&inbox != inbox_.get()) {
    flush();
    inbox_ = inbox.shared_from_this();
    kind_ = kind;
  }
  messages_.push(std::move(message));
}

void Completions::Batch::flush() {
  if (messages_.empty() || inbox_->post_work(messages_)) return;
  if (kind_ == Kind::endpoint_work) return completions_.discard(messages_);
  while (!messages_.empty()) completions_.platform_.run_late([late = messages_.pop()] { late->run(false); });
}

void Completions::discard(MessageQueue& work) {
  auto doomed = std::make_unique<MessageQueue>();
  doomed->append(work);
  post([doomed = std::move(doomed)] {});
}

void Completions::close() {
  is_closed_ = true;
  futures_.close();
  for (CallbackInbox& inbox : callbacks_) inbox.begin_close();
  for (CallbackInbox& inbox : callbacks_) inbox.close();
}

}  // namespace rpcenv::detail
