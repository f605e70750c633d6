#include <array>

#include <kj/encoding.h>
#include <openssl/rand.h>

#include <rpcenv/rpc_conf.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

std::string make_secret() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    throw RpcError(ErrorCode::io_error, "the system gives no random bytes");
  return kj::encodeHex({bytes.data(), bytes.size()}).cStr();
}

}  // namespace rpcenv
