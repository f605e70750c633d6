#include <unistd.h>

#include <array>

#include <kj/encoding.h>

#include <rpcenv/rpc_conf.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

std::string make_secret() {
  std::array<unsigned char, 32> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0)
    throw RpcError(ErrorCode::io_error, "the system gives no random bytes");
  return kj::encodeHex({bytes.data(), bytes.size()}).cStr();
}

}  // namespace rpcenv
