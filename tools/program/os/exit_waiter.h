#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>

#include "os/system.h"

namespace program {

/// Lets the main thread of a long-running command wait for a reason to exit. Any thread may `decide` one, and the first
/// counts.
class ExitWaiter {
 public:
  struct Verdict {
    int status;
    std::string last_words;
  };
  enum class Watch : std::uint8_t { drain_signal, output };  ///< Beside the signals that stop or pause.
  enum class Event : std::uint8_t { decided, interrupted, suspended, drain, output_closed, input, tick };

  /// Takes over the signals that ask a process to stop or pause, so make it before any thread. A limit on CPU time
  /// decides the exit.
  explicit ExitWaiter(Watch watch);

  void decide(int status, std::string last_words = {});
  /// Once `wait` has given `decided`.
  Verdict verdict();

  /// For the main thread. `input` is a descriptor that it is to read, if any.
  Event wait(std::optional<std::chrono::milliseconds> tick, int input = -1);
  /// After `suspended`: stops this process, as Ctrl-Z would have, and returns when it goes on.
  static void suspend();
  /// For the main thread, once the exit is decided: whether it has been asked to stop since the last call.
  bool take_interruptions();

 private:
  const Watch watch_;
  Descriptor signals_;
  Descriptor decided_;
  std::mutex mutex_;
  std::optional<Verdict> verdict_;
};

}  // namespace program
