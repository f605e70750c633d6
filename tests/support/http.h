#pragma once

#include <string>

#include <rpcenv/rpc_env.h>

#include "tests/support/sockets.h"

namespace test {

/// The whole response of the env's status server to these bytes.
inline std::string http(const rpcenv::RpcEnv& env, const std::string& request) {
  const Socket socket(env.status_address().value().port());
  socket.write(request);
  return socket.read_to_end();
}

/// The body alone.
inline std::string http_get(const rpcenv::RpcEnv& env, const std::string& path) {
  const std::string response = http(env, "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n");
  return response.substr(response.find("\r\n\r\n") + 4);
}

}  // namespace test
