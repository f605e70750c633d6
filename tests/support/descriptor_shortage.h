#pragma once

#include <sys/resource.h>

namespace test {

/// While it lives, the system refuses this process any new descriptor.
class DescriptorShortage {
 public:
  DescriptorShortage();
  DescriptorShortage(const DescriptorShortage&) = delete;
  DescriptorShortage& operator=(const DescriptorShortage&) = delete;
  ~DescriptorShortage();

 private:
  rlimit usual_{};
};

}  // namespace test
