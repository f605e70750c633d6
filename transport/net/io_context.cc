#include "transport/net/io_context.h"

#include <boost/asio/detail/epoll_reactor.hpp>
#include <boost/asio/detail/scheduler.hpp>

#include "transport/network.h"

namespace rpcenv {
namespace {

using boost::asio::use_service;
using boost::asio::detail::epoll_reactor;
using boost::asio::detail::op_queue_access;
using boost::asio::detail::scheduler;

// To sleep outside an `io_context` takes two facts that Asio keeps private: its epoll descriptor, and whether it has
// handlers queued. An explicit instantiation may name private members, so this is standard C++. It only reads them.
int descriptor_of(const epoll_reactor& reactor);
bool has_handlers(scheduler& handlers);

template <auto Descriptor, auto Mutex, auto Queue>
struct Access {
  friend int descriptor_of(const epoll_reactor& reactor) { return reactor.*Descriptor; }
  // While no thread runs the context, the queue also holds one entry that stands for the reactor.
  friend bool has_handlers(scheduler& handlers) {
    const std::lock_guard lock(handlers.*Mutex);
    return op_queue_access::front(handlers.*Queue) != op_queue_access::back(handlers.*Queue);
  }
};
template struct Access<&epoll_reactor::epoll_fd_, &scheduler::mutex_, &scheduler::op_queue_>;

int open_reactor(boost::asio::execution_context& context) {
  auto& reactor = use_service<epoll_reactor>(context);
  reactor.init_task();
  return descriptor_of(reactor);
}

}  // namespace

IoContext::IoContext()
    : io_context(1),
      IoLoop(open_reactor(*this)),
      scheduler_(use_service<scheduler>(static_cast<execution_context&>(*this))) {}

// NOLINTNEXTLINE(bugprone-exception-escape): each handler catches its errors, so only a failed allocation escapes
bool IoContext::run_event(Wait wait) noexcept {
  const IoScope scope;
  const bool has_run = (wait == Wait::yes ? run_one() : poll_one()) > 0;
  if (stopped()) on_out_of_work();
  return has_run;
}

bool IoContext::has_queued_events() const noexcept { return has_handlers(scheduler_); }

void IoContext::interrupt_owner() noexcept {
  post([] {});
}

}  // namespace rpcenv
