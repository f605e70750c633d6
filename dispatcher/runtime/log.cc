#include "dispatcher/runtime/log.h"

#include <pthread.h>

#include <array>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include <glog/logging.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {
namespace {

constexpr std::size_t max_waiting = 1024;
constexpr std::chrono::seconds patience(1);

class LogWriter {
 public:
  void add(google::LogSeverity severity, std::string text) {
    const std::lock_guard lock(mutex_);
    if (lines_.size() < max_waiting) {
      lines_.push_back({severity, std::move(text)});
      ++added_;
    } else {
      ++left_out_;
    }
    start();
  }

  void flush() {
    std::unique_lock lock(mutex_);
    start();
    for (const std::uint64_t target = added_; written_ < target && real_now() < last_progress_ + patience;) {
      progressed_.wait_until(lock, last_progress_ + patience);
    }
  }

 private:
  struct Line {
    google::LogSeverity severity;
    std::string text;
  };

  // If the system refuses the thread, the lines wait for the next try.
  void start() {
    if (is_running_ || lines_.empty()) return;
    std::thread([this] { write_all(); }).detach();
    is_running_ = true;
    last_progress_ = real_now();
  }

  void write_all() {
    pthread_setname_np(pthread_self(), "rpcenv-log");
    std::unique_lock lock(mutex_);
    for (; !lines_.empty(); lines_.pop_front()) {
      const Line& line = lines_.front();
      const std::uint64_t left_out = std::exchange(left_out_, 0);
      lock.unlock();
      try {
        google::LogMessage(__FILE__, __LINE__, line.severity).stream() << line.text;
        LOG_IF(WARNING, left_out > 0) << left_out << " lines were left out, since the log was stalled";
      } catch (...) {  // A sink's fault, or no memory: there is nowhere to report it.
      }
      lock.lock();
      ++written_;
      last_progress_ = real_now();
      progressed_.notify_all();
    }
    is_running_ = false;
  }

  std::mutex mutex_;
  std::condition_variable progressed_;
  std::list<Line> lines_;
  std::uint64_t added_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t left_out_ = 0;
  TimePoint last_progress_;
  bool is_running_ = false;
};

// It is never destroyed, since its thread may outlive `main`. A forked child has no such thread, and makes a new one.
LogWriter& writer() {
  static LogWriter* const current = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&writer()) LogWriter; });
    alignas(LogWriter) static std::array<std::byte, sizeof(LogWriter)> space;
    return new (space.data()) LogWriter;
  }();
  return *current;
}

template <typename Step>
void without_failing(Step step) noexcept try {
  step(writer());
} catch (const std::exception&) {  // No thread or no memory. A line that is late or lost must not fail its caller.
}

}  // namespace

void log_warning(std::string line) noexcept {
  without_failing([&](LogWriter& log) { log.add(google::GLOG_WARNING, std::move(line)); });
}

void log_note(std::string line) noexcept {
  without_failing([&](LogWriter& log) { log.add(google::GLOG_INFO, std::move(line)); });
}

bool is_verbose() { return VLOG_IS_ON(1); }

void flush_log() noexcept {
  without_failing([](LogWriter& log) { log.flush(); });
}

}  // namespace rpcenv
