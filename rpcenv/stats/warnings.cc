#include "rpcenv/stats/warnings.h"

#include <utility>

#include "dispatcher/runtime/log.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

constexpr std::chrono::seconds period(10);
constexpr int lines_per_period = 10;
constexpr std::size_t max_line = 2000;

}  // namespace

bool Warnings::log_lazily(const std::function<std::string()>& text) {
  if (tracer_ != nullptr) {
    log_always(text());
    return true;
  }
  std::unique_lock lock(mutex_);
  if (const TimePoint time = runtime_.now(); time >= period_ends_) {
    period_ends_ = time + period;
    logged_ = 0;
  }
  if (logged_ == lines_per_period) {
    ++left_out_;
    return false;
  }
  ++logged_;
  const std::uint64_t left_out = std::exchange(left_out_, 0);
  lock.unlock();
  log_always(text(), left_out);
  return true;
}

void Warnings::log_always(const std::string& text, std::uint64_t left_out) const {
  if (tracer_ != nullptr) return tracer_->on_warning(text);
  log_warning(
      fmt::format("{}: {}{}", printable(env_name_), printable(text.substr(0, max_line)),
                  left_out > 0 ? fmt::format(" (and {} warnings before it that were not logged)", left_out) : ""));
}

void Warnings::note_lazily(const std::function<std::string()>& text) const {
  if (tracer_ != nullptr) return tracer_->on_note(text());
  if (is_verbose()) log_note(fmt::format("{}: {}", printable(env_name_), printable(text())));
}

}  // namespace rpcenv::detail
