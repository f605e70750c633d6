// What envs tell each other first, and whether they can then talk.
#pragma once

#include "serialization/frames/frames.h"
#include "transport/context.h"

namespace rpcenv {

/// Its text points into `options`.
frames::Hello make_hello(const TransportOptions& options);

/// The peer that sent `hello`, with `facts` of its connection. Throws `refused`, in words that suit both sides, if the
/// two envs cannot talk, and `bad_message` if no env would say this.
Peer accept_hello(const frames::Hello& hello, const TransportOptions& options, detail::PeerFacts facts);

}  // namespace rpcenv
