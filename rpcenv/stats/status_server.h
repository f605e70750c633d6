#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <rpcenv/stats.h>

#include "rpcenv/stats/warnings.h"

namespace rpcenv::detail {

/// Serves an env's snapshot over HTTP, on a thread of its own, so that it answers whatever the env's loops do.
class StatusServer {
 public:
  /// What it asks of the env, from its own thread.
  struct Source {
    std::function<EnvStats()> stats;
    std::function<bool()> is_stopping;
  };

  /// Returns once it listens. Throws `io_error`, saying what to change.
  StatusServer(const std::string& host, std::uint16_t port, Source source, Warnings& warnings);
  StatusServer(const StatusServer&) = delete;
  StatusServer& operator=(const StatusServer&) = delete;
  /// Gives the last snapshot to those that wait for it, closes every connection, and ends the thread.
  ~StatusServer();

  std::uint16_t port() const;

 private:
  class Visits;
  std::unique_ptr<Visits> visits_;
};

}  // namespace rpcenv::detail
