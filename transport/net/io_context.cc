#include "transport/net/io_context.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <system_error>

#include <boost/asio/steady_timer.hpp>

#include "transport/network.h"

namespace rpcenv {

IoContext::IoContext() : io_context(1), alarm_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  if (alarm_.get() < 0) throw std::system_error(errno, std::system_category(), "timerfd");
  const boost::asio::steady_timer opens_the_reactor(*this);
}

void IoContext::interrupt() noexcept {
  boost::asio::post(*this, [] {});
}

// NOLINTNEXTLINE(bugprone-exception-escape): each handler catches its errors, so only a failed allocation escapes
bool IoContext::run_event(Wait wait) noexcept {
  const IoScope scope;
  return (wait == Wait::yes ? run_one() : poll_one()) > 0;
}

void IoContext::set_alarm(TimePoint time) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch());
  const itimerspec setting{{}, {seconds.count(), (time.time_since_epoch() - seconds).count()}};
  ::timerfd_settime(alarm_, TFD_TIMER_ABSTIME, &setting, nullptr);
}

void IoContext::await_alarm() noexcept {
  std::uint64_t rings = 0;
  std::ignore = TEMP_FAILURE_RETRY(::read(alarm_, &rings, sizeof rings));
}

}  // namespace rpcenv
