#include "dispatcher/message_loop.h"

#include "dispatcher/inbox.h"
#include "serialization/base/poller.h"
#include "serialization/base/refusals.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

thread_local const MessageLoop* current_loop = nullptr;
thread_local std::size_t current_worker = 0;

}  // namespace

MessageLoop::MessageLoop(std::shared_ptr<Runtime> runtime, const std::string& thread_name, std::size_t threads,
                         Duration poll)
    : runtime_(std::move(runtime)), thread_count_(threads) {
  try {
    workers_.reserve(threads);
    while (workers_.size() < threads) {
      workers_.push_back(
          runtime_->start_thread(thread_name, [this, index = workers_.size(), poll] { work(index, poll); }));
    }
  } catch (const std::exception& error) {
    stop();
    join();
    throw RpcError(ErrorCode::io_error,
                   fmt::format("cannot start {} threads for {}: {}", threads, quote(thread_name), error.what()));
  }
}

MessageLoop::~MessageLoop() {
  stop();
  join();
}

const MessageLoop* MessageLoop::current() { return current_loop; }

void MessageLoop::leave() { current_loop = nullptr; }

std::size_t MessageLoop::worker_index() { return current_worker; }

void MessageLoop::schedule(std::shared_ptr<Inbox> inbox) {
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  persist([&] { active_.push_back(std::move(inbox)); });
  queued_.store(active_.size(), std::memory_order_relaxed);
  const bool wake = sleeping_ > 0 && active_.size() > polling_;
  lock.unlock();
  if (wake) wake_.notify_one();
}

void MessageLoop::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  wake_.notify_all();
}

bool MessageLoop::has_ended() const {
  const std::lock_guard lock(mutex_);
  return ended_ == thread_count_;
}

void MessageLoop::join() { workers_.clear(); }

void MessageLoop::work(std::size_t index, Duration poll) {
  current_loop = this;
  current_worker = index;
  Poller poller(poll);
  while (const auto inbox = take(poller)) {
    runtime_->before_turn();
    inbox->process();
  }
  const std::lock_guard lock(mutex_);
  ++ended_;
}

std::shared_ptr<Inbox> MessageLoop::take(Poller& poller) {
  std::unique_lock lock(mutex_);
  // One polling worker is enough.
  if (active_.empty() && polling_ == 0) {
    ++polling_;
    lock.unlock();
    poller.poll([this] { return others_wait(); });
    lock.lock();
    --polling_;
  }
  ++sleeping_;
  wake_.wait(lock, [this] { return !active_.empty() || stopped_; });
  --sleeping_;
  if (active_.empty()) return nullptr;
  auto inbox = std::move(active_.front());
  active_.pop_front();
  queued_.store(active_.size(), std::memory_order_relaxed);
  return inbox;
}

}  // namespace rpcenv
