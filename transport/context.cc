#include "transport/context.h"

namespace rpcenv {

std::shared_ptr<DeadLetterBytes> TransportContext::dead_letter_bytes(PeerId peer, std::string_view lane) {
  return dead_letters_.find_or_make(to_string(peer).append(lane));
}

void TransportContext::give_up(PeerId peer, std::string_view lane, Outgoing message, const RpcError& why) {
  OutboxCharge charge =
      message.call == 0 ? OutboxCharge(dead_letter_bytes(peer, lane), message.cost()) : OutboxCharge();
  listener->on_undelivered(lane, std::move(message), why, std::move(charge));
}

}  // namespace rpcenv
