#include "dispatcher/dispatcher.h"

#include <algorithm>

#include "serialization/refusals.h"

namespace rpcenv {

Dispatcher::Dispatcher(const Options& options)
    : poll_(options.poll), shared_loop_(std::make_shared<SharedMessageLoop>(options.shared_threads, options.poll)) {}

std::shared_ptr<MessageLoop> Dispatcher::start_loop(const std::string& name, std::size_t threads) {
  const std::lock_guard lock(loops_mutex_);
  return dedicated_loops_.emplace_back(std::make_shared<DedicatedMessageLoop>(name, threads, poll_));
}

void Dispatcher::retire(const std::shared_ptr<MessageLoop>& loop) {
  std::list<std::shared_ptr<MessageLoop>> earlier;
  {
    const std::lock_guard lock(loops_mutex_);
    const auto found = std::ranges::find(dedicated_loops_, loop);
    if (found == dedicated_loops_.end()) return;
    loop->stop();
    earlier.swap(retired_loops_);
    retired_loops_.splice(retired_loops_.end(), dedicated_loops_, found);
  }
  for (const auto& retired : earlier) retired->join();
}

bool Dispatcher::owns_this_thread() const {
  const auto is_current = [](const auto& loop) { return loop.get() == MessageLoop::current(); };
  const std::lock_guard lock(loops_mutex_);
  return is_current(shared_loop_) || std::ranges::any_of(dedicated_loops_, is_current);
}

void Dispatcher::register_endpoint(const std::string& name, const Registration& registration,
                                   std::shared_ptr<MessageLoop> loop, std::unique_ptr<InboxMessage> on_start) {
  const std::unique_lock lock(names_mutex_);
  names_.emplace(name, registration);
  registration.inbox->start(std::move(loop), registration.recipient, std::move(on_start));
}

void Dispatcher::unregister(const std::string& name) {
  const std::unique_lock lock(names_mutex_);
  names_.erase(name);
}

std::shared_ptr<Inbox> Dispatcher::find(std::string_view name) const {
  const std::shared_lock lock(names_mutex_);
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : found->second.inbox;
}

std::shared_ptr<Recipient> Dispatcher::find_recipient(std::string_view name) const {
  const std::shared_lock lock(names_mutex_);
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : found->second.recipient;
}

std::vector<Dispatcher::Registration> Dispatcher::registrations() const {
  const std::shared_lock lock(names_mutex_);
  std::vector<Registration> all;
  persist([&] { all.reserve(names_.size()); });
  for (const auto& [name, registration] : names_) all.push_back(registration);
  return all;
}

void Dispatcher::stop() {
  std::list<std::shared_ptr<MessageLoop>> loops;
  {
    const std::lock_guard lock(loops_mutex_);
    loops.swap(retired_loops_);
    loops.splice(loops.end(), dedicated_loops_);
  }
  shared_loop_->stop();
  for (const auto& loop : loops) loop->stop();
  for (const auto& loop : loops) loop->join();
  shared_loop_->join();
}

}  // namespace rpcenv
