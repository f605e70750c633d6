#include "dispatcher/dispatcher.h"

namespace rpcenv {

Dispatcher::Dispatcher(const Options& options)
    : poll_(options.poll), shared_loop_(std::make_shared<SharedMessageLoop>(options.shared_threads, options.poll)) {}

void Dispatcher::register_endpoint(const std::string& name, const Registration& registration,
                                   std::size_t dedicated_threads, std::unique_ptr<InboxMessage> on_start) {
  const std::unique_lock lock(names_mutex_);
  if (names_.contains(name)) {
    throw RpcError(ErrorCode::invalid_argument, concat("there is already an endpoint named ", quote(name)));
  }
  std::shared_ptr<MessageLoop> loop = shared_loop_;
  if (dedicated_threads > 0) {
    loop = std::make_shared<DedicatedMessageLoop>(name, dedicated_threads, poll_);
    const std::lock_guard loops_lock(loops_mutex_);
    dedicated_loops_.emplace(registration.inbox.get(), loop);
  }
  names_.emplace(name, registration);
  registration.inbox->start(std::move(loop), registration.recipient, std::move(on_start));
}

void Dispatcher::unregister(const std::string& name) {
  const std::unique_lock lock(names_mutex_);
  names_.erase(name);
}

void Dispatcher::retire(const Inbox& inbox) {
  std::vector<std::shared_ptr<MessageLoop>> earlier;
  {
    const std::lock_guard lock(loops_mutex_);
    auto entry = dedicated_loops_.extract(&inbox);
    if (entry.empty()) return;
    entry.mapped()->stop();
    earlier = std::exchange(retired_loops_, {std::move(entry.mapped())});
  }
  for (const auto& loop : earlier) loop->join();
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
  all.reserve(names_.size());
  for (const auto& [name, registration] : names_) all.push_back(registration);
  return all;
}

void Dispatcher::stop() {
  std::vector<std::shared_ptr<MessageLoop>> loops;
  {
    const std::lock_guard lock(loops_mutex_);
    loops.swap(retired_loops_);
    for (auto& [inbox, loop] : std::exchange(dedicated_loops_, {})) loops.push_back(std::move(loop));
  }
  loops.push_back(shared_loop_);
  for (const auto& loop : loops) loop->stop();
  for (const auto& loop : loops) loop->join();
}

}  // namespace rpcenv
