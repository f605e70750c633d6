// An env as a guest in someone else's program, which is host_program.cc.
#include <algorithm>

#include "tests/support/probe.h"
#include "tests/support/process.h"

namespace test {
namespace {

testing::AssertionResult goes_right(const std::string& arguments) {
  const auto result = run(Folder(), "exec " RPCENV_PROGRAM_DIR "/../tests/host_program " + arguments);
  return result.status == 0 ? testing::AssertionSuccess()
                            : testing::AssertionFailure() << result.status << ' ' << result.errors;
}

TEST(Host, AForkedChildCannotUseOrHarmItsParentsEnv) {
  Pair pair;
  EXPECT_TRUE(goes_right("fork " + to_string(pair.local)));
  ask_text(pair.local, "echo");
  EXPECT_TRUE(pair.probe->numbers.rest().empty());
  EXPECT_EQ(std::ranges::count(pair.probe->events.rest(), "connected parent"), 1);
}

TEST(Host, AnEnvInAGlobalFlushesAtExitWithASecret) {
  Pair pair({.secret = "a secret for the tests"});
  for (const char* way : {"exit ", "openssl "}) {
    ASSERT_TRUE(goes_right(way + to_string(pair.local)));
    EXPECT_EQ(pair.probe->numbers.next(), 7);
  }
}

TEST(Host, AStalledLogStopsNeitherPingsNorTheEnd) { EXPECT_TRUE(goes_right("log")); }

TEST(Host, TwoEnvsGiveMemoryBackAtOnceUnderAnyMalloc) { EXPECT_TRUE(goes_right("trim")); }

// The sanitizers need threads, descriptors and address space of their own.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST(Host, ARefusedThreadIsAnError) { EXPECT_TRUE(goes_right("threads")); }

TEST(Host, ARefusedDescriptorIsAnError) { EXPECT_TRUE(goes_right("descriptors")); }

TEST(Host, RefusedMemoryForAMessageIsAnError) { EXPECT_TRUE(goes_right("message")); }

TEST(Host, AnyOtherRefusedMemoryIsBadAllocAndNeverAHangOrACrash) {
  EXPECT_TRUE(goes_right("memory"));
  EXPECT_TRUE(goes_right("allocations"));
}
#endif

}  // namespace
}  // namespace test
