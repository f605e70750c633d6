#include "dispatcher/message_loop.h"

#include <algorithm>

#include "dispatcher/inbox.h"
#include "dispatcher/loop_worker.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

thread_local LoopWorker* current_worker = nullptr;

}  // namespace

MessageLoop::MessageLoop(std::shared_ptr<Runtime> runtime, const std::string& thread_name, std::size_t threads,
                         Duration poll, IoLoops io_loops)
    : runtime_(std::move(runtime)), thread_count_(threads), takes_io_loops_(io_loops == IoLoops::taken) {
  try {
    readers_.reserve(threads);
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

const MessageLoop* MessageLoop::current() { return current_worker == nullptr ? nullptr : &current_worker->loop(); }

void MessageLoop::leave() {
  if (LoopWorker* const worker = std::exchange(current_worker, nullptr)) worker->forget_io_loop();
}

std::size_t MessageLoop::worker_index() { return current_worker == nullptr ? 0 : current_worker->index(); }

void MessageLoop::schedule(std::shared_ptr<Inbox> inbox) noexcept {
  using Taker = IdleWorkers::Taker;
  IoLoop* const io_loop = takes_io_loops_ ? IoLoop::running() : nullptr;
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  const bool is_reader = std::ranges::find(readers_, current_worker) != readers_.end();
  active_.push_back({std::move(inbox), io_loop == nullptr || is_reader ? nullptr : io_loop->shared_from_this()});
  const Taker taker = idle_.choose(active_.size(), is_reader);
  if (taker == Taker::this_reader) {
    call(*current_worker);
  } else if (taker == Taker::other_reader) {
    LoopWorker& reader = *readers_.back();
    call(reader);
    reader.interrupt();
  }
  count_unclaimed();
  lock.unlock();
  if (taker == Taker::sleeper) wake_.notify_one();
}

void MessageLoop::call(LoopWorker& reader) {
  std::erase(readers_, &reader);
  reader.call();
}

void MessageLoop::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  wake_.notify_all();
  idle_.called += std::exchange(idle_.reading, 0);
  for (; !readers_.empty(); readers_.pop_back()) {
    readers_.back()->call();
    readers_.back()->interrupt();
  }
  count_unclaimed();
}

bool MessageLoop::has_ended() const {
  const std::lock_guard lock(mutex_);
  return ended_ == thread_count_;
}

void MessageLoop::join() { workers_.clear(); }

void MessageLoop::work(std::size_t index, Duration poll) {
  LoopWorker worker(*this, index, poll);
  current_worker = &worker;
  for (;;) {
    auto [inbox, io_loop] = take(worker);
    if (!inbox) break;
    if (io_loop && current_worker != nullptr) worker.follow(std::move(io_loop));
    runtime_->before_turn();
    inbox->process(worker);
  }
  current_worker = nullptr;
  const std::lock_guard lock(mutex_);
  ++ended_;
}

MessageLoop::Queued MessageLoop::take(LoopWorker& worker) {
  std::unique_lock lock(mutex_);
  while (worker.has_io_loop() && !wants_worker()) read(worker, lock);
  // One polling worker is enough.
  if (!wants_worker() && idle_.polling == 0) {
    ++idle_.polling;
    lock.unlock();
    worker.poller().poll([this] { return others_wait(); });
    lock.lock();
    --idle_.polling;
  }
  ++idle_.sleeping;
  wake_.wait(lock, [this] { return wants_worker(); });
  --idle_.sleeping;
  if (!others_wait()) return {};
  Queued next = std::move(active_.front());
  active_.pop_front();
  count_unclaimed();
  return next;
}

void MessageLoop::read(LoopWorker& worker, std::unique_lock<std::mutex>& lock) {
  readers_.push_back(&worker);
  ++idle_.reading;
  lock.unlock();
  const bool keeps_io_loop = worker.read();
  lock.lock();
  --(worker.take_call() ? idle_.called : idle_.reading);
  std::erase(readers_, &worker);
  count_unclaimed();
  if (!keeps_io_loop) worker.forget_io_loop();
}

}  // namespace rpcenv
