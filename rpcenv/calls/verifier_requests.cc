#include "rpcenv/calls/verifier_requests.h"

#include <cstdint>
#include <exception>

#include <rpcenv/message_builder.h>
#include <rpcenv/rpc_env.h>

#include "rpcenv/calls/internal.capnp.h"

namespace rpcenv::detail {
namespace {

// Asks for an echo twice, and times the second, since the first may have had to connect.
class Ping final : public CompositeCall {
 public:
  using CompositeCall::CompositeCall;

  PingResult result{};

 private:
  void send(Flush /*flush*/) override {
    start_step(
        std::make_shared<Call>(Request(request_)),
        [this](const std::exception_ptr& error, const BodyPtr& /*echo*/) { error ? end(error) : time_another(); });
  }

  void time_another() {
    const std::optional<Peer> peer = caller().peers().peer_of(*request_.ref);
    if (!peer) throw RpcError(ErrorCode::peer_lost, "it answered once, and has gone", Ran::yes).within(describe());
    start_step(std::make_shared<Call>(Request(request_)),
               [this, peer, began = caller().now()](const std::exception_ptr& error, BodyPtr echo) {
                 result = {*peer, caller().now() - began};
                 end(error, std::move(echo));
               });
  }
};

}  // namespace

Async<PingResult> make_ping(Caller& caller, const RpcAddress& address, const AskOptions& options) {
  return {std::make_shared<Ping>(verifier_request(caller, {}, address, make_message<wire::Echo>(), options)),
          [](Operation& ping) { return static_cast<Ping&>(ping).result; }};
}

Request look_up_request(Caller& caller, const RpcEndpointAddress& target, const AskOptions& options) {
  auto message = make_message<wire::LookUp>([&](wire::LookUp::Builder look_up) {
    look_up.setName(target.name());
    look_up.setWait(options.waits_for_peer());
  });
  return verifier_request(caller, {}, target.address(), std::move(message), options);
}

RpcEndpointRef ref_in(BodyPtr reply, const std::optional<RpcAddress>& address, Caller& caller) {
  return RefState::read(caller.share(), Message<wire::LookUp::Reply>(std::move(reply))->getRef(), address);
}

Request watch_request(Caller& caller, const RefState& watched) {
  auto message = make_message<wire::Watch>([&](wire::Watch::Builder watch) {
    watch.setPeer(static_cast<std::uint64_t>(watched.peer));
    watch.setRegistration(watched.registration);
    if (watched.registration == 0) watch.setName(watched.lane);
  });
  return verifier_request(caller, watched.peer, watched.address, std::move(message), Duration::max());
}

}  // namespace rpcenv::detail
