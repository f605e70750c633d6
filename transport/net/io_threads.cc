#include "transport/net/io_threads.h"

#include <pthread.h>

#include <mutex>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/base/log.h"
#include "serialization/base/poller.h"
#include "serialization/base/refusals.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

namespace asio = boost::asio;

thread_local bool is_io_thread = false;

void serve(asio::io_context& io, Duration poll) {
  is_io_thread = true;
  Poller poller(poll);
  while (!io.stopped()) {
    try {
      if (!poller.poll([&] { return io.poll() > 0; }) && io.run_one() > 0) io.poll();
    } catch (const std::exception& error) {
      persist([&] { log_warning(fmt::format("an I/O thread goes on after: {}", error.what())); });
    }
  }
}

}  // namespace

IoThreads::IoThreads(const char* name, std::size_t count, Duration poll) {
  try {
    while (threads_.size() < count) {
      const auto io = std::make_shared<asio::io_context>(1);
      const asio::steady_timer opens_the_reactor(*io);
      io->get_executor().on_work_started();
      contexts_.push_back(io);
      threads_.emplace_back([io, poll] { serve(*io, poll); });
      pthread_setname_np(threads_.back().native_handle(), name);
    }
  } catch (const std::exception& error) {
    join();
    throw RpcError(ErrorCode::io_error, fmt::format("cannot start {} I/O threads: {}", count, error.what()));
  }
}

bool IoThreads::is_current() { return is_io_thread; }

void IoThreads::join() {
  // In order, since the first hands sockets to the others.
  for (std::size_t i = 0; i < threads_.size(); ++i) {
    contexts_[i]->get_executor().on_work_finished();
    threads_[i].join();
  }
  threads_.clear();
}

struct Alarm::State {
  State(const IoContextPtr& context, std::function<void()> callback)
      : io(context), timer(*io), ring(std::move(callback)) {}

  void post_arm() {
    persist([this] { asio::post(*io, [this] { persist([this] { arm(); }); }); });
  }

  void arm() {
    const std::lock_guard lock(mutex);
    timer.expires_at(due);
    if (stopped || due == never) return;
    timer.async_wait([this](boost::system::error_code error) {
      if (error) return;
      std::unique_lock ringing(mutex);
      due = never;
      ringing.unlock();
      persist(std::cref(ring));
    });
  }

  const IoContextPtr io;
  asio::steady_timer timer;
  const std::function<void()> ring;
  std::mutex mutex;
  TimePoint due = never;
  bool stopped = false;
};

Alarm::Alarm(const IoContextPtr& io, std::function<void()> ring)
    : state_(std::make_unique<State>(io, std::move(ring))) {}

Alarm::~Alarm() = default;

void Alarm::wake_at(TimePoint time) {
  const std::lock_guard lock(state_->mutex);
  if (state_->stopped || time >= state_->due) return;
  state_->due = time;
  state_->post_arm();
}

void Alarm::stop() {
  const std::lock_guard lock(state_->mutex);
  if (!std::exchange(state_->stopped, true)) state_->post_arm();
}

}  // namespace rpcenv
