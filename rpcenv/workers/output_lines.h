#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>

namespace rpcenv::detail {

/// Copies a child's output to our standard error, in whole lines behind its name. It never blocks: while standard
/// error is full, the child's pipe is not read. For one thread.
class OutputLines {
 public:
  OutputLines(boost::asio::io_context& io, const std::string& name, bool is_held)
      : pipe(io), prefix_(name + ": "), is_held_(is_held) {}

  /// Until `finish` has been called and all is written.
  boost::asio::awaitable<void> run();
  /// Output that came by another way. Null bytes are dropped.
  void take(std::string_view bytes);
  /// Until this is called, held output is not written, and only its last lines are kept.
  void release();
  /// Once the child has ended. Returns its last lines.
  std::string finish();

  boost::asio::posix::stream_descriptor pipe;  ///< It must be non-blocking.

 private:
  void end_line();
  bool read_some();
  bool flush();

  const std::string prefix_;
  bool is_held_;
  std::string line_;
  std::string unwritten_;
  std::deque<std::string> last_lines_;
};

}  // namespace rpcenv::detail
