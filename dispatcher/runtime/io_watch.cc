#include "dispatcher/runtime/io_watch.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>
#include <system_error>

namespace rpcenv {
namespace {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::system_category(), call);
  return result;
}

}  // namespace

IoWatch::IoWatch(int reactor, Alarm alarm)
    : reactor_(reactor),
      epoll_(checked(::epoll_create1(EPOLL_CLOEXEC), "epoll")),
      waker_(checked(::eventfd(0, EFD_CLOEXEC), "eventfd")),
      alarm_(alarm == Alarm::yes ? checked(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd") : -1) {
  const auto add = [this](int descriptor, std::uint32_t events) {
    epoll_event event{events, {}};
    checked(::epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
  };
  add(reactor_, 0);
  // Edge-triggered, so they need never be read.
  add(waker_, EPOLLIN | EPOLLET);
  if (alarm == Alarm::yes) add(alarm_, EPOLLIN | EPOLLET);
}

void IoWatch::sleep() const noexcept {
  std::array<epoll_event, 3> events{};
  ::epoll_wait(epoll_, events.data(), events.size(), -1);
}

void IoWatch::wake() const noexcept { ::eventfd_write(waker_, 1); }

void IoWatch::set_armed(bool is_armed) const noexcept {
  epoll_event event{is_armed ? EPOLLIN : 0U, {}};
  ::epoll_ctl(epoll_, EPOLL_CTL_MOD, reactor_, &event);
}

void IoWatch::set_alarm(TimePoint time) const noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch());
  const itimerspec setting{{}, {seconds.count(), (time.time_since_epoch() - seconds).count()}};
  ::timerfd_settime(alarm_, TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace rpcenv
