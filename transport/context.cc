#include "transport/context.h"

namespace rpcenv {

std::shared_ptr<Budget> TransportContext::dead_letter_bytes(PeerId peer, std::string_view lane) {
  return dead_letters_.find_or_make(to_string(peer).append(lane), options.outbox_limit);
}

void TransportContext::give_up(PeerId peer, std::string_view lane, Outgoing message, const RpcError& why) {
  Reservation charge = message.call == 0 ? Reservation(dead_letter_bytes(peer, lane), message.cost()) : Reservation();
  listener->on_undelivered(lane, std::move(message), why, std::move(charge));
}

}  // namespace rpcenv
