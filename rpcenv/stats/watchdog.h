#pragma once

#include <atomic>
#include <functional>
#include <utility>

#include "transport/network.h"

namespace rpcenv::detail {

/// Looks at an env's endpoints when something in one of them could be overdue, and so never in an idle env.
/// Any thread may call it.
class Watchdog {
 public:
  /// `look` runs on an I/O thread, and returns when to look again.
  Watchdog(Network& network, std::function<TimePoint()> look)
      : alarm_(network.make_alarm([this, look = std::move(look)] {
          due_ = never;
          look_by(look());
        })) {}

  /// In a busy env this is one load.
  void look_by(TimePoint time) {
    if (time >= due_.load()) return;
    due_ = time;
    alarm_->wake_at(time);
  }

  void stop() { alarm_->stop(); }

 private:
  std::atomic<TimePoint> due_ = never;
  const std::unique_ptr<Alarm> alarm_;
};

}  // namespace rpcenv::detail
