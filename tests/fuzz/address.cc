// Whatever parses must print as something that parses to the same.
#include <cstdlib>
#include <optional>

#include <rpcenv/rpc_address.h>
#include <rpcenv/rpc_error.h>

#include "tests/fuzz/input.h"

namespace {

template <typename Address>
void round_trip(const std::string& url) {
  std::optional<Address> address;
  try {
    address = Address::parse(url);
  } catch (const rpcenv::RpcError&) {
    return;
  }
  if (Address::parse(address->to_spark_url()) != *address) std::abort();
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string url = "spark://" + std::string(input);
  round_trip<rpcenv::RpcAddress>(url);
  round_trip<rpcenv::RpcEndpointAddress>(url);
}
