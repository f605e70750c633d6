#include <dlfcn.h>
#include <netdb.h>

#include <atomic>

#include <gtest/gtest.h>

#include "tests/support/log.h"
#include "tests/support/probe.h"

namespace {

test::Gate slow_name;
std::atomic<int> failures_left = 0;

}  // namespace

// Takes the place of the system's in this suite, so that no name under .test reaches a name server.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
  const std::string_view name = host;
  if (name == "slow.test") slow_name.pass();
  if (name.ends_with(".test") && (name != "late.test" || failures_left-- > 0)) return EAI_NONAME;
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"));
  return real(name == "late.test" ? "127.0.0.1" : host, service, hints, found);
}

namespace test {
namespace {

TEST(Resolving, ANameThatIsNotThereYetFailsAtOnceOrIsWaitedFor) {
  Pair pair;
  const rpcenv::RpcAddress late("late.test", pair.port());
  failures_left = 3;
  EXPECT_TRUE(fails([&] { pair.client.ping(late); }, ErrorCode::unreachable, {"cannot resolve 'late.test'"}));
  EXPECT_EQ(ask_text(pair.client.setup_endpoint_ref(late, "probe", AskOptions().wait_for_peer()), "echo", "x"), "x");
}

TEST(Resolving, ANameToListenOnThatIsOnlyLoopbackGetsAWarning) {
  const LogCapture log;
  for (const char* host : {"localhost", "127.0.0.1"}) const RpcEnv quiet({.host = host});
  EXPECT_EQ(log.text(), "");
  failures_left = 0;
  const RpcEnv env({.host = "late.test"});
  EXPECT_TRUE(has_all(log.text(), {"'late.test' resolves to a loopback address", "--bind"}));
}

TEST(Resolving, ASlowNameDelaysNoOtherAndNotTheEnd) {
  {
    Pair pair;
    const auto ping_slow_name = [&] { pair.client.ping({"slow.test", pair.port()}, 100ms); };
    EXPECT_TRUE(fails(ping_slow_name, ErrorCode::timeout, {"slow.test", "resolve"}));
    ASSERT_TRUE(slow_name.is_reached_by(1));
    EXPECT_EQ(pair.client.ping({"localhost", pair.port()}, patience / 2).peer.name(), "server");
  }
  EXPECT_EQ(slow_name.waiting(), 1);
  slow_name.open();
}

}  // namespace
}  // namespace test
