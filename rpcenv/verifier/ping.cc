#include <rpcenv/rpc_env.h>

#include "rpcenv/calls/sequence.h"
#include "rpcenv/calls/verifier_requests.h"

namespace rpcenv::detail {

/// Asks for an echo twice, and times the second, since the first may have had to connect.
class Ping final : public Sequence {
 public:
  PingResult result{};

 private:
  void begin() override {
    step(request(),
         [this](const std::exception_ptr& error, const BodyPtr& /*reply*/) { error ? finish(error) : time_another(); });
  }

  void time_another() {
    const Route& route = *request().route;
    const std::optional<Peer> peer = caller().peers().peer_of(route);
    if (!peer)
      return finish(
          failure_of(CallKind::question, route, {ErrorCode::peer_lost, "it answered once, and has gone", Ran::yes}));
    step(request(), [this, peer, began = caller().now()](std::exception_ptr error, BodyPtr reply) {
      result = {*peer, caller().now() - began};
      finish(std::move(error), std::move(reply));
    });
  }
};

namespace {

CallRequest ping_request(const PingOperation& operation, const AskOptions& options) {
  CallRequest request = echo_request(operation.address, options);
  request.procedure = operation.ping;
  return request;
}

}  // namespace

PingOperation::PingOperation(std::shared_ptr<Caller> user, RpcAddress to_ping)
    : caller(std::move(user)), address(std::move(to_ping)), ping(std::make_shared<Ping>()) {}

void PingOperation::start(const AskOptions& options, CompletionPtr completion) const {
  caller->start(ping_request(*this, options), std::move(completion));
}

PingResult PingOperation::await(const AskOptions& options) const {
  return (*this)(caller->await(ping_request(*this, options)));
}

PingResult PingOperation::operator()(const BodyPtr& /*reply*/) const { return ping->result; }

}  // namespace rpcenv::detail
