#include "transport/net/io_threads.h"

#include <pthread.h>

#include <mutex>

#include <boost/asio/steady_timer.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"
#include "transport/net/io_context.h"

namespace rpcenv {
namespace {

namespace asio = boost::asio;

class TimerAlarm final : public Alarm {
 public:
  TimerAlarm(IoContextPtr io, std::function<void()> ring)
      : io_(std::move(io)), timer_(io_->get_executor()), ring_(std::move(ring)) {}

  void wake_at(TimePoint time) override {
    const std::lock_guard lock(mutex_);
    if (stopped_ || time >= due_) return;
    due_ = time;
    post_arm();
  }

  void stop() override {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(stopped_, true)) post_arm();
  }

 private:
  void post_arm() {
    io_->post([this] { arm(); });
  }

  void arm() {
    const std::lock_guard lock(mutex_);
    timer_.expires_at(due_);
    if (stopped_ || due_ == never) return;
    timer_.async_wait([this](boost::system::error_code error) {
      if (error) return;
      std::unique_lock ringing(mutex_);
      due_ = never;
      ringing.unlock();
      ring_();
    });
  }

  const IoContextPtr io_;
  asio::steady_timer timer_;
  const std::function<void()> ring_;
  std::mutex mutex_;
  TimePoint due_ = never;
  bool stopped_ = false;
};

}  // namespace

IoThreads::IoThreads(const char* name, std::size_t count, Duration poll) {
  try {
    while (threads_.size() < count) {
      const auto io = std::make_shared<IoContext>();
      io->get_executor().on_work_started();
      contexts_.push_back(io);
      threads_.emplace_back([io, poll] { io->run_io_thread(poll); });
      pthread_setname_np(threads_.back().native_handle(), name);
    }
  } catch (const std::exception& error) {
    join();
    throw RpcError(ErrorCode::io_error, fmt::format("cannot start {} I/O threads: {}", count, error.what()));
  }
}

void IoThreads::join() {
  // In order, since the first hands sockets to the others.
  for (std::size_t i = 0; i < threads_.size(); ++i) {
    contexts_[i]->post([executor = contexts_[i]->get_executor()] { executor.on_work_finished(); });
    threads_[i].join();
  }
  threads_.clear();
}

std::unique_ptr<Alarm> make_alarm_on(const IoContextPtr& io, std::function<void()> ring) {
  return std::make_unique<TimerAlarm>(io, std::move(ring));
}

}  // namespace rpcenv
