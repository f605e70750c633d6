#include "tests/support/forked.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <utility>

namespace test {

Forked::Forked(const std::function<void()>& body) : id_(::fork()) {
  if (id_ < 0) throw std::runtime_error("cannot fork");
  if (id_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
    std::_Exit(0);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    std::_Exit(1);
  }
}

Forked::~Forked() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  wait();
}

bool Forked::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return status == 0;
}

}  // namespace test
