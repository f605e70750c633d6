#pragma once

#include <sys/types.h>

#include <functional>

namespace test {

/// Runs `body` in a copy of this process, which must have no other thread yet. It is killed with this object.
class Forked {
 public:
  explicit Forked(const std::function<void()>& body);
  Forked(const Forked&) = delete;
  Forked& operator=(const Forked&) = delete;
  ~Forked();

  pid_t id() const { return id_; }
  /// Whether it ended well.
  bool wait();

 private:
  pid_t id_;
};

}  // namespace test
