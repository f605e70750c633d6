#pragma once

#include <rpcenv/headers.h>

#include "serialization/message/body.h"

namespace rpcenv {

/// What the encoding of `max_headers_size` takes at most.
inline constexpr std::size_t max_encoded_headers = 2 * max_headers_size;

/// `pin` is the registration of the only endpoint that may handle the request, or 0. Null if there is nothing to send.
/// Throws `invalid_argument` for a bad name, and `too_large` past `max_headers_size`.
BodyPtr encode_headers(const Headers& headers, std::uint64_t pin = 0);
/// What counts against `max_headers_size`.
std::size_t size_of_headers(const Headers& headers);
/// These throw `bad_message`, or what Cap'n Proto does.
Headers decode_headers(const Body& encoded);
std::uint64_t decode_pin(const Body& encoded);

}  // namespace rpcenv
