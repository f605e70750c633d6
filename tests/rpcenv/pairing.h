#pragma once

#include <optional>
#include <ostream>

#include "tests/support/probe.h"

namespace test {

/// Where the endpoint under test lives, as its user sees it.
enum class Place : std::uint8_t { local, remote, client_mode };

struct Pairing {
  Place place;
  Kind kind;
  rpcenv::Security security;
};

std::ostream& operator<<(std::ostream& out, const Pairing& pairing);

/// Its tests run for every place, on the shared loop and on a dedicated one, in the open and with each kind of TLS.
class Behaviour : public testing::TestWithParam<Pairing> {
 protected:
  Behaviour();

  /// Registers the probe, and returns the user's ref to it.
  RpcEndpointRef start();
  bool is_local() const { return GetParam().place == Place::local; }

  RpcEnv user;
  std::optional<RpcEnv> other;
  RpcEnv& host;
  Probe probe;
};

}  // namespace test
