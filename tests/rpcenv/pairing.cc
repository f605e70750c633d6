#include "tests/rpcenv/pairing.h"

#include "tests/support/certificates.h"

namespace test {
namespace {

using rpcenv::Security;

RpcConf conf_for(const Pairing& pairing, const std::string& name, bool client_mode) {
  RpcConf conf{.name = name, .client_mode = client_mode, .shutdown_timeout = 1s, .max_message_size_mib = 4};
  if (pairing.security == Security::secret) conf.secret = "a secret for the tests";
  if (pairing.security != Security::certificates) return conf;
  conf.ssl_need_client_auth = true;
  return with_certificate(conf, "node");
}

std::vector<Pairing> all_pairings() {
  std::vector<Pairing> all;
  for (const Kind kind : {Kind::thread_safe, Kind::isolated_thread_safe}) {
    all.push_back({Place::local, kind, Security::none});
    for (const Security security : {Security::none, Security::secret, Security::certificates}) {
      all.insert(all.end(), {{Place::remote, kind, security}, {Place::client_mode, kind, security}});
    }
  }
  return all;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Pairing& pairing) {
  constexpr std::array places{"local", "remote", "client"};
  return out << places.at(static_cast<std::size_t>(pairing.place))
             << (pairing.kind == Kind::thread_safe ? "_shared_" : "_dedicated_") << to_string(pairing.security);
}

Behaviour::Behaviour()
    : user(conf_for(GetParam(), "user", false)),
      host(is_local() ? user : other.emplace(conf_for(GetParam(), "host", GetParam().place == Place::client_mode))),
      probe(host, GetParam().kind) {}

RpcEndpointRef Behaviour::start() {
  const RpcEndpointRef own = probe.start();
  if (host.address()) return user.setup_endpoint_ref(*host.address(), "probe");
  host.ping(*user.address());
  return pass_to(user, own);
}

INSTANTIATE_TEST_SUITE_P(Env, Behaviour, testing::ValuesIn(all_pairings()), testing::PrintToStringParamName());

}  // namespace test
