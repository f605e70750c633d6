// What becomes of the system's refusal of memory, a thread or a descriptor.
#pragma once

#include <string_view>

namespace rpcenv {

/// Call it in a handler of any exception. Throws `io_error`, saying "cannot ACTION", in place of `std::bad_alloc` and
/// of the standard library's and Asio's system errors. Anything else is thrown again as it is.
[[noreturn]] void rethrow_as_rpc_error(std::string_view action);

/// Calls `step`, with the same translation.
template <typename Step>
decltype(auto) or_rpc_error(std::string_view action, Step step) try {
  return step();
} catch (...) {
  rethrow_as_rpc_error(action);
}

/// For `persist`, in its handler. False if that was the last try, or the exception is no refusal, which it logs.
bool pause_for_memory(int tries) noexcept;

/// For a step that has nobody to fail to, such as one of a shutdown, and that can be run again after it has thrown.
/// While the system refuses it memory it is tried again, for about a second, and then left out.
template <typename Step>
void persist(Step step) noexcept {
  for (int tries = 1;; ++tries) {
    try {
      return void(step());
    } catch (...) {
      if (!pause_for_memory(tries)) return;
    }
  }
}

}  // namespace rpcenv
