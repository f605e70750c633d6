#include <filesystem>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/certificates.h"
#include "tests/support/log.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

namespace test {
namespace {

namespace fs = std::filesystem;
using Parts = std::initializer_list<std::string_view>;

constexpr const char* secret = "correct horse battery staple";

RpcConf demanding(RpcConf conf) {
  conf.ssl_need_client_auth = true;
  return conf;
}

// Both sides say why, and nothing reaches an endpoint.
void expect_refusal(const RpcConf& server, const RpcConf& client, Parts client_says, Parts server_says) {
  const LogCapture log;
  Pair pair(server, client);
  pair.client.on_dead_letter([](const rpcenv::DeadLetter&) {});
  pass_to(pair.client, pair.local).send(number(1));
  const RpcError error = error_of([&] { pair.look_up(AskOptions(patience).wait_for_peer()); });
  EXPECT_TRUE(is_error(error, ErrorCode::refused, client_says));
  EXPECT_TRUE(eventually([&] { return !log.text().empty(); }));
  EXPECT_TRUE(has_all(log.text(), server_says));
  EXPECT_FALSE(has_all(log.text() + error.what(), {secret}));
  ask_text(pair.local, "echo");
  EXPECT_TRUE(pair.probe->numbers.rest().empty() && pair.probe->events.rest().empty());
}

TEST(Secret, AWrongOneIsRefused) {
  expect_refusal({.secret = secret}, {.secret = "another secret altogether"}, {"same secret"}, {"same secret"});
}

TEST(Secret, AMissingOneIsRefusedInEitherDirection) {
  expect_refusal({.secret = secret}, {}, {"uses TLS", "neither a secret"}, {"does not use TLS", "a secret"});
  expect_refusal({}, {.secret = secret}, {"does not use TLS", "a secret"}, {"uses TLS", "neither a secret"});
}

TEST(Secret, ACertificateDoesNotStandInForIt) {
  expect_refusal(with_certificate({}, "node"), {.secret = secret}, {"shows a certificate", "a secret"},
                 {"certificate"});
  expect_refusal({.secret = secret}, with_certificate({}, "node"), {"may have a secret"}, {"same secret"});
}

TEST(Certificates, ExpiredForeignOrMisnamedOnesAreRefused) {
  const RpcConf client = with_certificate({}, "");
  expect_refusal(with_certificate({}, "expired"), client, {"certificate has expired"}, {"does not accept"});
  expect_refusal(with_certificate({}, "stranger"), client, {"issuer"}, {"does not accept"});
  expect_refusal(with_certificate({}, "elsewhere"), client, {"mismatch"}, {"does not accept"});
  expect_refusal(with_certificate({}, "node"), {}, {"uses TLS"}, {"does not use TLS", "certificates"});
}

TEST(Certificates, OfClientsAreCheckedOnlyWhenRequired) {
  const RpcConf server = with_certificate({}, "node");
  expect_refusal(demanding(server), with_certificate({}, ""), {"requires a certificate"},
                 {"spark.ssl.rpc.needClientAuth"});
  expect_refusal(demanding(server), with_certificate({}, "stranger"), {"does not accept"}, {"issuer"});
  expect_refusal(demanding(server), with_certificate({}, "expired"), {"does not accept"}, {"expired"});

  Pair lenient(server, with_certificate({}, "stranger"));
  EXPECT_EQ(lenient.client.ping({"localhost", lenient.port()}).peer.subject(), "CN=node");
  EXPECT_EQ(lenient.probe->peers.next().subject(), "");
}

TEST(Certificates, RenewalNeedsNoRestartAndABadOneKeepsTheOld) {
  const LogCapture log;
  const Folder folder;
  const auto install = [&](const std::string& chain, const std::string& key) {
    fs::rename(folder.write("draft", certificates().read(chain + ".pem")), folder / "own.pem");
    fs::rename(folder.write("draft", certificates().read(key + ".key")), folder / "own.key");
  };
  install("node", "node");
  Pair pair(with_certificate({.ssl_private_key = folder / "own.key", .ssl_cert_chain = folder / "own.pem"}, ""),
            with_certificate({}, ""));
  const RpcEndpointRef ref = pair.look_up();
  const auto shown = [&] {
    return RpcEnv(with_certificate({.client_mode = true}, "")).ping(*pair.server.address()).peer.subject();
  };
  install("renewed", "node");
  EXPECT_EQ(shown(), "CN=node");
  EXPECT_TRUE(has_all(log.text(), {"old certificates stay", "own.key"}));
  install("renewed", "renewed");
  EXPECT_EQ(shown(), "CN=renewed");
  ask_text(ref, "echo");
  EXPECT_EQ(pair.client.stats().peers.at(0).peer.subject(), "CN=node");
}

TEST(Certificates, AnIssuingAuthorityCanBeTrustedAlone) {
  const auto of = [](const std::string& issuer) {
    RpcConf conf = demanding(with_certificate({}, "of-" + issuer));
    conf.ssl_trusted_certificates = certificates() / "issuer.pem";
    return conf;
  };
  EXPECT_EQ(ask_text(Pair(of("issuer"), of("issuer")).look_up(), "echo", "x"), "x");
  expect_refusal(of("issuer"), of("other-issuer"), {"does not accept"}, {"issuer"});
}

TEST(Certificates, InheritEachGeneralKeyUnlessItsOwnIsSet) {
  const LogCapture log;
  const auto with_general = [](RpcConf conf) {
    conf.load(Folder().write("conf", "folder " + certificates().path().native() + R"(
        spark.ssl.privateKey ${folder}/renewed.key
        spark.ssl.certChain ${folder}/renewed.pem
        spark.ssl.trustedCertificates ${folder}/ca.pem
        spark.ssl.needClientAuth true)"));
    return conf;
  };
  const RpcConf general = with_general({.ssl_enabled = true});
  Pair pair(general, general);
  EXPECT_EQ(pair.client.ping(*pair.server.address()).peer.subject(), "CN=renewed");
  EXPECT_EQ(pair.probe->peers.next().subject(), "CN=renewed");
  RpcConf lenient = general;
  lenient.set("spark.ssl.rpc.needClientAuth", "false");
  EXPECT_FALSE(lenient.resolved().ssl_need_client_auth);
  EXPECT_FALSE(*with_general({}).resolved().ssl_enabled);
  EXPECT_EQ(log.text(), "");

  const RpcConf own = with_general(with_certificate({}, "node")).resolved();
  EXPECT_EQ(own.ssl_cert_chain, certificates() / "node.pem");
  EXPECT_TRUE(own.ssl_need_client_auth);
}

TEST(Certificates, AnEncryptedKeyNeedsItsPassword) {
  const Folder folder;
  ASSERT_EQ(run(folder, "openssl pkey -aes128 -passout pass:sesame -out locked.key -in " + certificates() / "node.key")
                .status,
            0);
  RpcConf conf = with_certificate({}, "node");
  conf.ssl_private_key = folder / "locked.key";
  EXPECT_TRUE(fails([&] { RpcEnv env(conf); }, ErrorCode::invalid_argument, {"locked.key", "privateKeyPassword"}));
  conf.set("spark.ssl.privateKeyPassword", "sesame");
  EXPECT_EQ(conf.resolved().ssl_private_key_password, "sesame");
  conf.ssl_private_key_password = "sesame";
  EXPECT_EQ(ask_text(Pair(conf, conf).look_up(), "echo", "x"), "x");
}

TEST(Tls, HidesTheTextAndEndsTheConnectionAtAChangedByte) {
  for (const RpcConf& conf : {RpcConf{.secret = secret}, with_certificate({}, "node")}) {
    Pair pair(conf, conf);
    Queue<RpcError> reasons;
    Probe witness(pair.server);
    witness->on_disconnected = [&](const RpcError& why) { reasons.push(why); };
    witness.start("witness");
    Proxy proxy(pair.port());
    proxy.record();
    const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
    EXPECT_EQ(ask_text(ref, "echo", "confidential"), "confidential");
    for (const std::string_view text : {"confidential", "probe", "server", "RPCENV", secret})
      EXPECT_FALSE(has_all(proxy.recorded(), {text}));
    proxy.spoil_next(Proxy::to_server);
    ref.send(number(1));
    EXPECT_TRUE(is_error(reasons.next(), ErrorCode::peer_lost, {"changed in transit"}));
    ask_text(pair.local, "echo");
    EXPECT_TRUE(pair.probe->numbers.rest().empty());
  }
}

TEST(Certificates, APeersIdStaysWithItsSubject) {
  const Pair pair(demanding(with_certificate({}, "node")));
  const Folder folder;
  const auto connect_as = [&](const std::string& name, std::uint64_t number) {
    folder.write(name, std::string(rpcenv::wire_magic) + bytes_of({mock_hello()}) +
                           bytes_of({rpcenv::frames::Join{false, number}}));
    return Process(certificates(),
                   fmt::format("exec openssl s_client -quiet -connect {} -CAfile ca.pem -cert {}.pem -key {}.key < {}",
                               pair.server.address()->host_port(), name, name, folder / name));
  };
  const Process worker = connect_as("node", 1);
  EXPECT_EQ(pair.probe->peers.next().subject(), "CN=node");
  EXPECT_TRUE(has_all(connect_as("renewed", 2).wait().output, {"CN=renewed claims the id"}));
  EXPECT_EQ(pair.server.stats().peers.at(0).peer.subject(), "CN=node");
  EXPECT_EQ(pair.probe->events.next(), "connected mock");
  EXPECT_EQ(pair.probe->events.rest(), Strings());
}

TEST(Certificates, ACommonNameDoesNotStandForTheHost) {
  Pair pair(with_certificate({}, "localhost"), with_certificate({}, ""));
  EXPECT_TRUE(fails([&] { pair.client.ping({"localhost", pair.port()}); }, ErrorCode::refused, {"hostname mismatch"}));
}

TEST(Tls, RefusedHandshakesAreCounted) {
  Pair pair({.secret = secret});
  EXPECT_TRUE(fails([&] { pair.look_up(); }, ErrorCode::refused));
  EXPECT_TRUE(eventually([&] { return pair.server.stats().refused_handshakes == 1; }));
  EXPECT_TRUE(has_all(to_prometheus(pair.server.stats()), {"rpcenv_refused_handshakes_total 1"}));
}

TEST(Tls, OpensslsOwnClientGetsOurHelloOnlyWithTheRightCredentials) {
  const auto greets = [](const Pair& pair, const std::string& options) {
    const std::string client =
        "echo goodbye | openssl s_client -quiet -verify_return_error -connect " + pair.server.address()->host_port();
    return run(certificates(), client + ' ' + options).output.find("RPCENV") != std::string::npos;
  };
  const auto key_of = [](const std::string& text) {
    return "-psk_identity rpcenv -psk $(printf %s '" + text + "' | sha256sum | cut -c1-64)";
  };
  const Pair with_secret({.secret = secret});
  EXPECT_TRUE(greets(with_secret, key_of(secret)));
  EXPECT_FALSE(greets(with_secret, key_of("a guess")));
  EXPECT_FALSE(greets(with_secret, key_of(secret) + " -tls1_2"));
  EXPECT_FALSE(greets(with_secret, ""));
  const Pair with_certificates(demanding(with_certificate({}, "node")));
  EXPECT_TRUE(greets(with_certificates, "-CAfile ca.pem -cert node.pem -key node.key"));
  EXPECT_FALSE(greets(with_certificates, "-CAfile ca.pem"));
}

TEST(FailClosed, SecurityThatCannotBeHonouredStopsStartUp) {
  const auto refuses = [](const RpcConf& conf, Parts parts) {
    return fails([&] { RpcEnv env(conf); }, ErrorCode::invalid_argument, parts);
  };
  EXPECT_TRUE(refuses({.authenticate = true}, {"spark.authenticate", "rpcenv secret"}));
  EXPECT_TRUE(refuses({.crypto_enabled = true}, {"spark.network.crypto.enabled", "rpcenv secret"}));
  EXPECT_TRUE(refuses({.sasl_encryption = true}, {"enableSaslEncryption"}));
  EXPECT_TRUE(refuses({.secret = "fifteen bytes.."}, {"16", "rpcenv secret"}));
  EXPECT_TRUE(refuses({.secret_file = "/dev/null"}, {"/dev/null", "rpcenv secret"}));
  EXPECT_TRUE(refuses({.secret_file = "/no/such/file"}, {"/no/such/file"}));
  EXPECT_TRUE(refuses({.ssl_enabled = true}, {"privateKey", "certChain"}));
  EXPECT_TRUE(
      refuses(with_certificate({.ssl_enabled = false}, "node"), {"spark.ssl.rpc.enabled", "spark.ssl.rpc.privateKey"}));
  EXPECT_TRUE(refuses(with_certificate({.secret = secret}, "node"), {"spark.authenticate.secret", "spark.ssl.rpc."}));
  EXPECT_TRUE(refuses(with_certificate({}, "missing"), {"missing.pem", "No such file"}));
  EXPECT_TRUE(fails([] { RpcConf().set("spark.ssl.rpc.keyStore", "a.jks"); }, ErrorCode::invalid_argument,
                    {"Java key store", "PEM"}));

  const Folder folder;
  Pair pair({.secret_file = folder.write("secret", std::string(secret) + "\r\n"), .crypto_enabled = true},
            {.secret = secret});
  EXPECT_EQ(pair.client.ping(*pair.server.address()).peer.security(), rpcenv::Security::secret);
}

}  // namespace
}  // namespace test
