#include "tests/support/log.h"

#include <mutex>

#include <glog/logging.h>

#include "dispatcher/runtime/log.h"

namespace test {

struct LogCapture::Sink final : google::LogSink {
  void send(google::LogSeverity severity, const char* /*path*/, const char* /*file*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* message, std::size_t size) override {
    const std::lock_guard lock(mutex);
    if (severity >= google::GLOG_WARNING) text.append(message, size) += '\n';
  }

  std::mutex mutex;
  std::string text;
};

LogCapture::LogCapture() : sink_(std::make_unique<Sink>()) {
  rpcenv::flush_log();
  google::AddLogSink(sink_.get());
}

LogCapture::~LogCapture() { google::RemoveLogSink(sink_.get()); }

std::string LogCapture::text() const {
  rpcenv::flush_log();
  const std::lock_guard lock(sink_->mutex);
  return sink_->text;
}

}  // namespace test
