#pragma once

#include <boost/asio/any_completion_handler.hpp>

namespace rpcenv::detail {

/// A function that may be move-only, and is called at most once.
using Task = boost::asio::any_completion_handler<void()>;

}  // namespace rpcenv::detail
