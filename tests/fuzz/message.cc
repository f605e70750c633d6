// A body that passes the check can be walked in full with no error.
#include <cstring>

#include <rpcenv/rpc_error.h>

#include "serialization/body_reader.h"
#include "tests/fuzz/input.h"

void fuzz(std::string_view input) {
  const auto body = rpcenv::Body::allocate(1, rpcenv::Body::Origin::network, input.size() / 8 * 8);
  std::memcpy(body->head().data(), input.data(), body->size());
  try {
    body->reader();
  } catch (const rpcenv::RpcError&) {
    return;
  }
  body->reader().root().totalSize();
}
