#include "serialization/base/refusals.h"

#include <new>
#include <system_error>
#include <thread>

#include <boost/system/system_error.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/base/log.h"
#include "serialization/base/text.h"

namespace rpcenv {

void rethrow_as_rpc_error(std::string_view action) {
  const auto refusal = [&](std::string_view cause) {
    return RpcError(ErrorCode::io_error, fmt::format("cannot {}: {}", action, cause));
  };
  try {
    throw;
  } catch (const std::bad_alloc&) {
    throw refusal("the system gives this process no more memory");
  } catch (const std::system_error& error) {
    throw refusal(error.code().message());
  } catch (const boost::system::system_error& error) {
    throw refusal(error.code().message());
  }
}

bool pause_for_memory(int tries) noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
  } catch (...) {
    const RpcError error = RpcError::from(std::current_exception());
    if (error.code() != ErrorCode::io_error) {
      log_warning("a step was left out after: " + printable(error.what()));
      return false;
    }
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return tries < 1000;
}

}  // namespace rpcenv
