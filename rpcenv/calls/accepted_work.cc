#include "rpcenv/calls/accepted_work.h"

#include <vector>

#include "serialization/base/mutex.h"

namespace rpcenv::detail {

std::uint64_t AcceptedWork::open(const std::weak_ptr<OpenCall>& call, bool is_progress) {
  Entry entry{call, begin(is_progress)};
  const std::lock_guard lock(mutex_);
  return has_given_up_ ? 0 : open_calls_.emplace(++last_number_, std::move(entry)).first->first;
}

void AcceptedWork::close(std::uint64_t number) {
  decltype(open_calls_)::node_type closed;
  const std::lock_guard lock(mutex_);
  closed = open_calls_.extract(number);
}

bool AcceptedWork::begin_stop() {
  if (is_stopping_.exchange(true)) return false;
  tell_open_calls(&OpenCall::on_stopping);
  return true;
}

void AcceptedWork::close_inbox_when_done() {
  if ((state_.fetch_or(closing) & count_mask) == 0) inbox_.close();
}

bool AcceptedWork::give_up() {
  if (has_given_up_.exchange(true)) return false;
  tell_open_calls(&OpenCall::on_given_up);
  return true;
}

void AcceptedWork::tell_open_calls(void (OpenCall::*news)()) {
  std::vector<std::weak_ptr<OpenCall>> calls;
  std::unique_lock lock(mutex_);
  for (const auto& [number, entry] : open_calls_) calls.push_back(entry.call);
  lock.unlock();
  when_unlocked([calls = std::move(calls), news] {
    for (const auto& weak : calls) {
      if (const auto call = weak.lock()) (*call.*news)();
    }
  });
}

}  // namespace rpcenv::detail
