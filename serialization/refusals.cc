#include "serialization/refusals.h"

#include <new>
#include <system_error>

#include <boost/system/system_error.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/text.h"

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

}  // namespace rpcenv
