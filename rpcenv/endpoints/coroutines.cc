#include "rpcenv/endpoints/coroutines.h"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>

#include "serialization/base/freed_memory.h"

namespace rpcenv::detail {

namespace asio = boost::asio;

void Coroutines::spawn(const EndpointExecutor& executor, Coroutine coroutine, bool is_handler, OnEnd on_end) {
  const auto signal = std::make_shared<asio::cancellation_signal>();
  std::unique_lock lock(mutex_);
  const auto position = running_.insert(running_.end(), {signal, is_handler});
  lock.unlock();
  auto finish = [this, position, signal, on_end = std::move(on_end)](const std::exception_ptr& thrown) mutable {
    {
      const std::lock_guard erasing(mutex_);
      running_.erase(position);
    }
    std::exchange(on_end, nullptr)(thrown);
    note_freed(std::size_t{2} << 10U);  // About what its frames take.
  };
  asio::co_spawn(asio::any_io_executor(executor), std::move(coroutine),
                 asio::bind_cancellation_slot(signal->slot(), std::move(finish)));
}

void Coroutines::cancel(Cancels which) {
  std::unique_lock lock(mutex_);
  const auto running = running_;
  lock.unlock();
  for (const auto& [weak, is_handler] : running) {
    const auto signal = weak.lock();
    if (signal && (which == Cancels::all || !is_handler)) signal->emit(asio::cancellation_type::terminal);
  }
}

}  // namespace rpcenv::detail
