#include "rpcenv/stats/status_board.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

[[noreturn]] void refuse_status(const std::string& why) {
  throw RpcError(ErrorCode::invalid_argument, "cannot publish the status: " + why);
}

void check_count(std::size_t count, std::size_t limit, std::string_view what) {
  if (count > limit) refuse_status(fmt::format("it has {} {}, and the limit is {}", count, what, limit));
}

void check_text(const std::string& text) {
  check_count(text.size(), EndpointStatus::max_text_size, "bytes in one text");
}

void check(const EndpointStatus& status) {
  check_count(status.figures.size(), EndpointStatus::max_figures, "figures");
  check_count(status.columns.size(), EndpointStatus::max_columns, "columns");
  check_count(status.rows.size(), EndpointStatus::max_rows, "rows");
  check_text(status.problem);
  std::ranges::for_each(status.columns, check_text);
  std::set<std::string> names;
  for (const auto& [name, value, goal] : status.figures) {
    check_text(name);
    if (!std::isfinite(value) || !std::isfinite(goal))
      refuse_status(fmt::format("the figure {} is not finite", quote(name)));
    if (!names.insert(as_utf8(name)).second) refuse_status(fmt::format("two figures are named {}", quote(name)));
  }
  for (const auto& row : status.rows) {
    if (row.size() != status.columns.size())
      refuse_status(fmt::format("a row has {} cells for {} columns", row.size(), status.columns.size()));
    std::ranges::for_each(row, check_text);
  }
}

}  // namespace

void StatusBoard::publish(EndpointStatus status, TimePoint time) {
  check(status);
  const std::lock_guard lock(mutex_);
  std::swap(status_, status);
  published_ = time;
}

void StatusBoard::fill(EndpointStats& stats, TimePoint time) const {
  const std::lock_guard lock(mutex_);
  stats.status = status_;
  stats.status_age = time - std::min(published_, time);
}

}  // namespace rpcenv::detail
