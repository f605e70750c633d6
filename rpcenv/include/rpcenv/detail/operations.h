// The operations of an env that have a result of their own. Each starts once, and gives that once it has succeeded.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <rpcenv/ask_outcome.h>

namespace rpcenv {

struct PingResult;

namespace detail {

class AskAll;
class Ping;
class Targets;

struct LookUp {
  LookUp(std::shared_ptr<Caller> user, RpcEndpointAddress wanted);
  void start(const AskOptions& options, CompletionPtr completion) const;
  RpcEndpointRef await(const AskOptions& options) const;
  RpcEndpointRef operator()(BodyPtr reply) const;

  std::shared_ptr<Caller> caller;
  RpcEndpointAddress target;
  std::shared_ptr<Targets> targets;  ///< Null for one address.
};

struct PingOperation {
  PingOperation(std::shared_ptr<Caller> user, RpcAddress to_ping);
  void start(const AskOptions& options, CompletionPtr completion) const;
  PingResult await(const AskOptions& options) const;
  PingResult operator()(const BodyPtr& /*reply*/) const;

  std::shared_ptr<Caller> caller;
  RpcAddress address;
  std::shared_ptr<Ping> ping;
};

struct AskAllOperation {
  AskAllOperation(std::shared_ptr<Caller> user, std::span<const RpcEndpointRef> refs, const AnyMessage& request,
                  std::uint64_t reply_type, const AskOptions& options);
  void start(CompletionPtr completion) const;
  void await() const;
  std::vector<AskOutcome<AnyMessage>> take_outcomes() const;

  template <typename Reply>
  std::vector<AskOutcome<Reply>> take() const {
    std::vector<AskOutcome<Reply>> typed;
    for (auto& [ref, reply, error] : take_outcomes())
      typed.push_back({std::move(ref), Reply(std::move(reply).body()), std::move(error)});
    return typed;
  }

  std::shared_ptr<Caller> caller;
  std::shared_ptr<AskAll> asks;
};

}  // namespace detail
}  // namespace rpcenv
