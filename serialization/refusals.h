// What becomes of the system's refusal of memory, a thread or a descriptor.
#pragma once

#include <string_view>

namespace rpcenv {

/// Call it in a handler of any exception. Throws `io_error`, saying "cannot ACTION", in place of `std::bad_alloc` and
/// of the standard library's and Asio's system errors. Anything else is thrown again as it is.
[[noreturn]] void rethrow_as_rpc_error(std::string_view action);

}  // namespace rpcenv
