// A body that passes the check can be walked in full with no error, and the short check passes nothing that the long
// one fails.
#include <cstdlib>
#include <cstring>

#include <rpcenv/rpc_error.h>

#include "serialization/message/body_reader.h"
#include "tests/fuzz/input.h"

void fuzz(std::string_view input) {
  const auto body = rpcenv::Body::allocate(1, rpcenv::Body::Origin::network, input.size() / 8 * 8);
  std::memcpy(body->head().data(), input.data(), body->size());
  try {
    body->check();
  } catch (const rpcenv::RpcError&) {
    return;
  }
  if (root_of(*body).totalSize().wordCount != body->reader().root().totalSize().wordCount) std::abort();
}
