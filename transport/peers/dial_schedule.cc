#include "transport/peers/dial_schedule.h"

#include <algorithm>

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_pause = 50ms;
constexpr Duration longest_pause = 1s;
// An address that nobody has tried for this long starts again from the first pause.
constexpr Duration memory = 2s;

}  // namespace

void DialSchedule::dial(const RpcAddress& address) {
  Dial& dial = dials_[address];
  if (dial.under_way || context_.now() < dial.not_before) return;
  dial.under_way = true;
  owner_.dial(address);
}

void DialSchedule::reached(const RpcAddress& address, Stage stage) { dials_[address].progress.stage = stage; }

void DialSchedule::failed(const RpcAddress& address, const std::string& cause) {
  Dial& dial = dials_[address];
  dial.under_way = false;
  dial.progress.last_failure = cause;
  dial.pause = std::clamp(2 * dial.pause, first_pause, longest_pause);
  const Duration jitter(std::uniform_int_distribution<Duration::rep>(0, dial.pause.count() / 4)(random_));
  dial.not_before = context_.now() + (dial.pause == first_pause ? dial.pause + jitter : dial.pause - jitter);
  review_at(dial.not_before, address);
  review_at(dial.not_before + memory, address);
}

void DialSchedule::review_at(TimePoint time, const RpcAddress& address) {
  reviews_.emplace(time, address);
  owner_.wake_at(time);
}

std::vector<RpcAddress> DialSchedule::take_due() {
  const TimePoint time = context_.now();
  std::vector<RpcAddress> due;
  for (; !reviews_.empty() && reviews_.begin()->first <= time; reviews_.erase(reviews_.begin())) {
    const auto found = dials_.find(reviews_.begin()->second);
    if (found == dials_.end() || found->second.under_way) continue;
    due.push_back(found->first);
    if (time >= found->second.not_before + memory) dials_.erase(found);
  }
  if (!reviews_.empty()) owner_.wake_at(reviews_.begin()->first);
  return due;
}

DialSchedule::Progress DialSchedule::progress(const RpcAddress& address) const {
  const auto found = dials_.find(address);
  return found == dials_.end() ? Progress() : found->second.progress;
}

}  // namespace rpcenv
