#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "rpcenv/platform/platform.h"

namespace rpcenv::detail {

/// One env's warnings, at a limited rate, since peers can cause them. Any thread may call it.
class Warnings {
 public:
  Warnings(std::string env_name, Platform& platform)
      : env_name_(std::move(env_name)), runtime_(*platform.runtime()), tracer_(platform.tracer()) {}

  /// Null outside a simulation.
  Tracer* tracer() const { return tracer_; }

  void log(std::string_view text) {
    log_lazily([text] { return std::string(text); });
  }
  /// `text` is called only if the line is logged. Returns whether it is.
  bool log_lazily(const std::function<std::string()>& text);
  /// Past the limit too, so only for what happens once.
  void log_always(const std::string& text, std::uint64_t left_out = 0) const;
  /// Logs a line that is no warning, if glog's verbosity is 1 or more.
  void note_lazily(const std::function<std::string()>& text) const;

 private:
  const std::string env_name_;
  const Runtime& runtime_;
  Tracer* const tracer_;
  std::mutex mutex_;
  TimePoint period_ends_;
  int logged_ = 0;
  std::uint64_t left_out_ = 0;
};

}  // namespace rpcenv::detail
