#include <gmock/gmock.h>

#include "tests/support/folder.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

namespace test {
namespace {

TEST(Listening, IsOnLoopbackAtAFreePortByDefaultAndNotAtAllInClientMode) {
  EXPECT_EQ(RpcEnv().address()->host(), "127.0.0.1");
  EXPECT_FALSE(RpcEnv({.port = -1, .client_mode = true}).address());
}

TEST(Listening, MovesOnFromATakenPortOnlyWithinItsRetries) {
  const RpcEnv first;
  const int port = first.address()->port();
  EXPECT_THAT(RpcEnv({.port = port}).address()->port(), testing::AllOf(testing::Gt(port), testing::Le(port + 16)));
  EXPECT_TRUE(fails([&] { RpcEnv env({.port = port, .port_max_retries = 0}); }, ErrorCode::io_error,
                    {std::to_string(port), "in use", "spark.port.maxRetries"}));
  EXPECT_TRUE(fails([] { RpcEnv env({.port = 65536}); }, ErrorCode::invalid_argument, {"spark.driver.port", "65536"}));
}

TEST(Listening, OnAnAddressOfAnotherMachineSaysWhatToChange) {
  EXPECT_TRUE(
      fails([] { RpcEnv env({.host = "192.0.2.1"}); }, ErrorCode::io_error, {"192.0.2.1", "spark.driver.bindAddress"}));
}

TEST(Listening, AdvertisesAHostThatItNeitherResolvesNorBinds) {
  Pair pair({.host = "My_Container.invalid", .bind_address = "127.0.0.1"});
  EXPECT_EQ(pair.server.address()->host(), "my_container.invalid");
  EXPECT_EQ(ask_text(pair.client.setup_endpoint_ref({"127.0.0.1", pair.port()}, "probe"), "echo", "x"), "x");
  EXPECT_EQ(ask_text(pair.server.setup_endpoint_ref(to_string(pair.local)), "echo", "x"), "x");
}

TEST(Listening, NeverAdvertisesAWildcard) {
  for (const char* wildcard : {"0.0.0.0", "[::]", "0"}) {
    for (const RpcConf& conf : {RpcConf{.host = wildcard}.resolved(), RpcConf{.bind_address = wildcard}.resolved()}) {
      EXPECT_THAT(conf.bind_address, testing::AnyOf("0.0.0.0", "::"));
      EXPECT_THAT(conf.host, testing::Not(testing::AnyOf("0.0.0.0", "::", "")));
    }
  }
}

TEST(Listening, WorksOverIpv6AndWithSeveralIoThreads) {
  Pair pair({.host = "::1", .io_threads = 3});
  EXPECT_TRUE(to_string(pair.local).starts_with("spark://probe@[::1]:"));
  for (int i = 0; i < 4; ++i) {
    RpcEnv client({.client_mode = true});
    EXPECT_EQ(ask_text(client.setup_endpoint_ref(to_string(pair.local)), "echo", "x"), "x");
  }
}

TEST(Listening, ChildProcessesInheritNoSocket) {
  const Folder folder;
  const auto inherited = [&] { return run(folder, "ls /proc/$$/fd").output; };
  const std::string before = inherited();
  Pair pair;
  pair.look_up();
  EXPECT_EQ(inherited(), before);
}

}  // namespace
}  // namespace test
