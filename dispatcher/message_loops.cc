#include "dispatcher/message_loops.h"

#include <algorithm>

namespace rpcenv {

MessageLoops::MessageLoops(std::shared_ptr<Runtime> runtime, std::size_t shared_threads, Duration poll)
    : runtime_(std::move(runtime)),
      poll_(poll),
      shared_(std::make_shared<SharedMessageLoop>(runtime_, "rpcenv-shared", shared_threads, poll,
                                                  MessageLoop::IoLoops::taken)),
      internal_(
          std::make_shared<SharedMessageLoop>(runtime_, "rpcenv-internal", 1, poll, MessageLoop::IoLoops::never)) {}

std::shared_ptr<MessageLoop> MessageLoops::start_dedicated(const std::string& name, std::size_t threads) {
  const std::lock_guard lock(mutex_);
  // A loop cannot join itself, so the stacks of those that have ended are freed here.
  dedicated_.remove_if([](const auto& loop) {
    if (!loop->has_ended()) return false;
    loop->join();
    return true;
  });
  return dedicated_.emplace_back(std::make_shared<DedicatedMessageLoop>(runtime_, name, threads, poll_));
}

bool MessageLoops::owns_this_thread() const {
  const auto is_current = [](const auto& loop) { return loop.get() == MessageLoop::current(); };
  const std::lock_guard lock(mutex_);
  return is_current(shared_) || is_current(internal_) || std::ranges::any_of(dedicated_, is_current);
}

void MessageLoops::discard_messages() {
  const std::lock_guard lock(mutex_);
  shared_->discard_messages();
  for (const auto& loop : dedicated_) loop->discard_messages();
}

void MessageLoops::stop() {
  std::list<std::shared_ptr<MessageLoop>> dedicated;
  {
    const std::lock_guard lock(mutex_);
    dedicated.swap(dedicated_);
  }
  for (const auto step : {&MessageLoop::stop, &MessageLoop::join}) {
    for (const auto& loop : dedicated) (*loop.*step)();
    (*internal_.*step)();
    (*shared_.*step)();
  }
}

}  // namespace rpcenv
