// TLS with no socket.
#include <gmock/gmock.h>
#include <openssl/err.h>

#include "tests/support/certificates.h"
#include "tests/support/descriptor_shortage.h"
#include "tests/support/errors.h"
#include "transport/net/tls_stream.h"

namespace test {
namespace {

namespace fs = std::filesystem;
using rpcenv::ByteView;
using rpcenv::TlsContext;
using rpcenv::TlsOptions;
using rpcenv::TlsStream;

TlsOptions showing(const std::string& stem) {
  return {.security = rpcenv::Security::certificates,
          .private_key = stem + ".key",
          .certificate_chain = stem + ".pem",
          .trusted_certificates = certificates() / "ca.pem"};
}

void ignore(const std::string& /*warning*/) {}

/// Two streams that have shaken hands.
struct Ends {
  Ends(TlsContext& context, const std::string& host)
      : client(context, rpcenv::RpcAddress(host, 1)), server(context, std::nullopt) {
    for (int round = 0; round < 2; ++round) {
      shake(client, server);
      shake(server, client);
    }
  }

  std::string take(TlsStream& from) {
    std::string bytes(reinterpret_cast<const char*>(from.unwritten().data()), from.unwritten().size());
    from.on_written(bytes.size());
    wire += bytes;
    return bytes;
  }

  void shake(TlsStream& end, TlsStream& other) {
    const std::string bytes = take(other);
    ByteView input = std::as_bytes(std::span(bytes));
    end.handshake(input);
  }

  std::string read(TlsStream& end, TlsStream& other) {
    const std::string bytes = take(other);
    ByteView input = std::as_bytes(std::span(bytes));
    std::string text(100, ' ');
    text.resize(end.decrypt(input, std::as_writable_bytes(std::span(text))));
    return text;
  }

  /// Returns how many bytes that took.
  std::size_t say(TlsStream& end, TlsStream& other) {
    rpcenv::WriteBatch batch;
    batch.append(std::as_bytes(std::span(std::string_view("text"))));
    end.encrypt(batch);
    const std::size_t size = end.unwritten().size();
    EXPECT_EQ(read(other, end), "text");
    return size;
  }

  TlsStream client;
  TlsStream server;
  std::string wire;
};

TEST(TlsStream, NamesTheServerWithoutItsLastDotAndNeverByItsNumber) {
  TlsContext context(showing(certificates() / "node"), ignore);
  const Ends by_name(context, "localhost.");
  EXPECT_TRUE(by_name.client.is_open() && by_name.server.is_open());
  EXPECT_THAT(by_name.wire, testing::HasSubstr("\x09localhost"));
  EXPECT_THAT(Ends(context, "127.0.0.1").wire, testing::Not(testing::HasSubstr("127.0.0.1")));
}

TEST(TlsStream, ChangesTheKeysOfBothDirectionsAndEndsWithCloseNotify) {
  TlsContext context({.security = rpcenv::Security::secret, .secret = "a secret for the tests", .records_per_key = 10},
                     ignore);
  Ends ends(context, "localhost");
  const std::size_t usual = ends.say(ends.client, ends.server);
  for (int i = 1; i < 10; ++i) EXPECT_EQ(ends.say(ends.client, ends.server), usual);
  EXPECT_GT(ends.say(ends.client, ends.server), usual);
  EXPECT_GT(ends.say(ends.server, ends.client), usual);
  for (int i = 0; i < 50; ++i) ends.say(i % 2 == 0 ? ends.client : ends.server, i % 2 == 0 ? ends.server : ends.client);

  ends.client.close();
  EXPECT_TRUE(fails([&] { ends.read(ends.server, ends.client); }, rpcenv::ErrorCode::peer_lost, {"closed"}));
}

TEST(TlsContext, ARenewalSurvivesAFailedLoadAndAChangeOfDirectory) {
  const Folder folder;
  const auto install = [&](const std::string& name) {
    for (const std::string kind : {".pem", ".key"}) {
      fs::rename(folder.write("draft", certificates().read(name + kind)), folder / ("own" + kind));
    }
  };
  install("node");
  const fs::path start = fs::current_path();
  fs::current_path(folder.path());
  std::vector<std::string> warnings;
  TlsContext context(showing("own"), [&](const std::string& warning) { warnings.push_back(warning); });
  fs::current_path(start);

  install("renewed");
  std::optional<DescriptorShortage> shortage(std::in_place);
  const std::string meanwhile = Ends(context, "localhost").client.verified_subject();
  shortage.reset();
  EXPECT_EQ(meanwhile, "CN=node");
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("Too many open files")));
  EXPECT_EQ(Ends(context, "localhost").client.verified_subject(), "CN=renewed");
}

TEST(TlsStream, LeavesTheErrorsOfItsCallerInOpensslsQueue) {
  ERR_raise_data(ERR_LIB_USER, 7, "the caller's");
  TlsContext context(showing(certificates() / "node"), ignore);
  Ends ends(context, "localhost");
  ends.say(ends.client, ends.server);
  ends.client.close();
  const char* text = nullptr;
  int flags = 0;
  EXPECT_EQ(ERR_get_error_all(nullptr, nullptr, nullptr, &text, &flags), ERR_PACK(ERR_LIB_USER, 0, 7));
  EXPECT_STREQ(text, "the caller's");
  EXPECT_EQ(ERR_get_error(), 0);
}

}  // namespace
}  // namespace test
