#include "os/exit_waiter.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace program {

ExitWaiter::ExitWaiter(Watch watch) : watch_(watch), decided_(checked(::eventfd(0, EFD_CLOEXEC), "make an eventfd")) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGXCPU}) sigaddset(&signals, number);
  if (watch == Watch::drain_signal) sigaddset(&signals, SIGUSR1);
  for (const int number : {SIGHUP, SIGTSTP}) {
    if (!is_ignored(number)) sigaddset(&signals, number);  // It is under nohup, say.
  }
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "make a signalfd"));
}

void ExitWaiter::decide(int status, std::string last_words) {
  const std::lock_guard lock(mutex_);
  if (!verdict_) verdict_ = {status, std::move(last_words)};
  ::eventfd_write(decided_, 1);
}

ExitWaiter::Verdict ExitWaiter::verdict() {
  const std::lock_guard lock(mutex_);
  return verdict_.value();
}

ExitWaiter::Event ExitWaiter::wait(std::optional<std::chrono::milliseconds> tick, int input) {
  std::array<pollfd, 4> watched{{{decided_, POLLIN, 0},
                                 {signals_, POLLIN, 0},
                                 {watch_ == Watch::output ? STDOUT_FILENO : -1, 0, 0},
                                 {input, POLLIN, 0}}};
  if (::poll(watched.data(), watched.size(), tick ? static_cast<int>(tick->count()) : -1) <= 0) return Event::tick;
  if (watched[0].revents != 0) return Event::decided;
  if (watched[1].revents == 0) return watched[2].revents != 0 ? Event::output_closed : Event::input;
  // It stays pending until `suspend`, so that a SIGCONT that comes meanwhile still cancels it.
  sigset_t pending;
  if (::sigpending(&pending) == 0 && sigismember(&pending, SIGTSTP) == 1) return Event::suspended;
  signalfd_siginfo signal{};
  const ssize_t bytes = ::read(signals_, &signal, sizeof signal);
  if (bytes < 0 && errno == EAGAIN) return Event::tick;
  checked(bytes, "read a signal");
  if (signal.ssi_signo == SIGTSTP) return std::raise(SIGTSTP), Event::suspended;
  if (signal.ssi_signo == SIGUSR1) return Event::drain;
  if (signal.ssi_signo != SIGXCPU) return Event::interrupted;
  decide(1, "this process has used up its CPU time (see ulimit -t)");
  return Event::decided;
}

void ExitWaiter::suspend() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTSTP);
  for (const int how : {SIG_UNBLOCK, SIG_BLOCK}) pthread_sigmask(how, &signals, nullptr);
}

bool ExitWaiter::take_interruptions() {
  bool is_interrupted = false;
  for (signalfd_siginfo signal{}; ::read(signals_, &signal, sizeof signal) > 0;)
    is_interrupted = is_interrupted || signal.ssi_signo != SIGTSTP;
  return is_interrupted;
}

}  // namespace program
