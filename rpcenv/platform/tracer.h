#pragma once

#include <cstddef>
#include <string_view>

#include <rpcenv/peer.h>

namespace rpcenv::detail {

/// Receives the events of one env, for a simulation's trace. Any thread may call it, under any lock.
class Tracer {
 public:
  /// A request whose handler is about to run.
  struct Request {
    const Peer& sender;
    std::string_view endpoint;
    std::string_view type;
    bool is_ask;
    std::size_t bytes;
  };

  virtual void on_request(const Request& request) = 0;
  virtual void on_reply(const Peer& sender, std::string_view endpoint, std::size_t bytes) = 0;
  /// A connect, a disconnect, a failed call or a dead letter.
  virtual void on_note(std::string_view text) = 0;
  /// In place of the log.
  virtual void on_warning(std::string_view text) = 0;

 protected:
  ~Tracer() = default;
};

}  // namespace rpcenv::detail
