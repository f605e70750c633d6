#include "tests/support/descriptor_shortage.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include <gtest/gtest.h>

namespace test {
namespace {

// UBSan writes an object to a new pipe to see whether it can be read, and without a pipe reports it as invalid. So some
// are made ahead. Our own code calls pipe2.
std::array<std::array<int, 2>, 200> spare_pipes;
std::atomic<int> spare_pipe_count = 0;

#ifdef __SANITIZE_ADDRESS__
extern "C" int pipe(int* ends) noexcept {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  const int index = --spare_pipe_count;
  if (index < 0) return ::pipe2(ends, 0);
  std::ranges::copy(spare_pipes.at(index), ends);
  return 0;
}
#endif

}  // namespace

DescriptorShortage::DescriptorShortage() {
  for (auto& ends : spare_pipes) EXPECT_EQ(::pipe2(ends.data(), 0), 0);
  spare_pipe_count = spare_pipes.size();
  EXPECT_EQ(::getrlimit(RLIMIT_NOFILE, &usual_), 0);
  const rlimit none{3, usual_.rlim_max};
  EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
}

DescriptorShortage::~DescriptorShortage() {
  EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &usual_), 0);
  for (int index = spare_pipe_count.exchange(0); index-- > 0;) std::ranges::for_each(spare_pipes.at(index), ::close);
}

}  // namespace test
