// A failed ask is answered with an ordinary message, of a type of our own.
#pragma once

#include <boost/describe/enumerators.hpp>
#include <boost/mp11/list.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/message/body.h"

namespace rpcenv {

/// The codes have no gaps.
inline constexpr std::size_t error_code_count =
    boost::mp11::mp_size<boost::describe::describe_enumerators<ErrorCode>>::value;

/// Text past this is cut, so that a failure fits any size limit.
inline constexpr std::size_t max_failure_text = 60000;

BodyPtr encode_failure(const RpcError& error);
bool is_failure(const Body& reply);
/// Throws if `reply` is not a sound message.
RpcError decode_failure(const Body& reply);

}  // namespace rpcenv
