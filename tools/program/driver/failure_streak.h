#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace program {

/// The tasks that one executor has failed in a row. A broken executor fails fast, and so would swallow the queue. But
/// the tasks may be to blame, so a failure counts only as far as the other executors do not fail too.
class FailureStreak {
 public:
  using Clock = std::chrono::steady_clock;

  /// `contrast` is the share of the other executors whose last task has not failed, and is above 0.
  void add(double contrast) {
    if (length_++ == 0) began_ = Clock::now();
    contrast_ = contrast;
    evidence_ += contrast;
  }

  std::size_t length() const { return length_; }
  bool is_suspect() const { return evidence_ >= 4; }

  /// A suspect gets one task now and then, to show that it works again. Each pause is about as long as all before it.
  bool may_launch() const { return !is_suspect() || Clock::now() >= next_launch_; }
  void on_launch() {
    if (!is_suspect()) return;
    const auto pause = std::chrono::duration_cast<Clock::duration>((Clock::now() - began_) * contrast_);
    next_launch_ =
        Clock::now() + std::clamp<Clock::duration>(pause, std::chrono::milliseconds(100), std::chrono::minutes(10));
  }

 private:
  std::size_t length_ = 0;
  double contrast_ = 0;
  double evidence_ = 0;
  Clock::time_point began_;
  Clock::time_point next_launch_;
};

}  // namespace program
