#pragma once

#include <rpcenv/headers.h>

#include "serialization/message/body.h"

namespace rpcenv {

/// What the encoding of `max_headers_size` takes at most.
inline constexpr std::size_t max_encoded_headers = 2 * max_headers_size;

/// Null if there are none. Throws `invalid_argument` for a bad name, and `too_large` past `max_headers_size`.
BodyPtr encode_headers(const Headers& headers);
/// What counts against `max_headers_size`.
std::size_t size_of_headers(const Headers& headers);
/// Throws `bad_message`, or what Cap'n Proto does.
Headers decode_headers(const Body& encoded);

}  // namespace rpcenv
