#include "rpcenv/workers/child_process.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <mutex>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <kj/io.h>

#include <rpcenv/rpc_error.h>

#include "dispatcher/runtime/runtime.h"
#include "rpcenv/workers/output_lines.h"
#include "rpcenv/workers/spawn.h"
#include "rpcenv/workers/ticket.h"
#include "rpcenv/workers/tunnel.h"
#include "transport/net/socket.h"

namespace rpcenv::detail {

class LaunchThread {
 public:
  LaunchThread() {
    const asio::steady_timer opens_the_reactor(*io);
    thread_ = real_runtime()->start_thread("rpcenv-launch", [context = io] {
      sigset_t all;  // For `spawn`, and so that a write to a closed pipe only fails.
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, nullptr);
      context->run();
    });
  }

  const std::shared_ptr<asio::io_context> io = std::make_shared<asio::io_context>(1);

 private:
  std::unique_ptr<Thread> thread_;
  asio::executor_work_guard<asio::io_context::executor_type> guard_{io->get_executor()};
};

namespace {

using asio::awaitable;
using asio::use_awaitable;

// For the last bytes in the pipe of an ssh that has ended. A shared ssh connection may hold that pipe open.
constexpr std::chrono::seconds tunnel_drain(1);

// Gives one end of a new pipe to `ours`, and returns the other. That is never a standard descriptor, which `spawn`
// might overwrite.
kj::AutoCloseFd open_pipe(asio::posix::stream_descriptor& ours, bool do_we_write) {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const kj::AutoCloseFd theirs(ends[do_we_write ? 0 : 1]);
  ours.assign(ends[do_we_write ? 1 : 0]);
  return kj::AutoCloseFd(checked(::fcntl(theirs, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "make a pipe"));
}

// For the launch thread.
class ChildProcess : public std::enable_shared_from_this<ChildProcess> {
 public:
  ChildProcess(asio::io_context& io, Launcher::Launch launch, bool has_tunnel)
      : io_(io),
        launch_(std::move(launch)),
        has_tunnel_(has_tunnel),
        tunnel_{tcp::socket(io), asio::posix::stream_descriptor(io), asio::posix::stream_descriptor(io)},
        output_(io, launch_.name, has_tunnel),
        tunnel_ended_(io) {}

  void start(const Command& command) try {
    const kj::AutoCloseFd input = open_pipe(tunnel_.output, true);
    const kj::AutoCloseFd errors = open_pipe(output_.pipe, false);
    output_.pipe.non_blocking(true);
    const kj::AutoCloseFd output = has_tunnel_ ? open_pipe(tunnel_.input, false) : nullptr;
    // With no terminal, ssh cannot wait at a prompt.
    pid_ = spawn(command, {input, has_tunnel_ ? output : errors, errors}, has_tunnel_);
    run(await_end({io_, checked(::syscall(SYS_pidfd_open, pid_, 0), "follow a process")}));
    run(output_.run());
    run(feed());
  } catch (const std::exception& error) {
    if (pid_ != 0) kill_and_reap(std::exchange(pid_, 0));
    launch_.on_end(std::string("as its launch failed: ") + error.what(), "");
  }

  void kill() const {
    if (pid_ != 0) ::kill(-pid_, SIGKILL);
  }

 private:
  // If a pipe breaks, the child's end tells why.
  void run(awaitable<void> coroutine) {
    co_spawn(io_, std::move(coroutine), [self = shared_from_this()](const std::exception_ptr& /*broken_pipe*/) {});
  }

  awaitable<void> feed() {
    if (has_tunnel_) launch_.input.insert(0, Ticket::tunnel_line);
    co_await async_write(tunnel_.output, asio::buffer(launch_.input), use_awaitable);
    if (!has_tunnel_) co_return;
    co_await read_to_marker();
    output_.release();
    connect_to_driver();
    tunnel_ended_.expires_at(never);
    run(tunnel_.send());
    co_await tunnel_.receive();
    tunnel_ended_.expires_at({});
  }

  // One byte at a time, so that the tunnel gets all that follows.
  awaitable<void> read_to_marker() {
    for (std::string line; line != Tunnel::marker.substr(1);) {
      if (line.ends_with('\n') || line.size() == PIPE_BUF) output_.take(std::exchange(line, {}));
      line += '\0';
      co_await async_read(tunnel_.input, asio::buffer(&line.back(), 1), use_awaitable);
    }
  }

  // It blocks, but the driver is on this machine.
  void connect_to_driver() {
    error_code error;
    for (const tcp::endpoint& endpoint : resolve(launch_.driver.host(), launch_.driver.port(), error)) {
      tunnel_.socket.close();
      const int descriptor = open_socket(endpoint.protocol(), {}, error);
      if (!error) adopt(tunnel_.socket, endpoint.protocol(), descriptor, error);
      if (!error) tunnel_.socket.connect(endpoint, error);
      if (!error) return;
    }
    output_.take("the tunnel cannot reach the driver: " + error.message() + '\n');
  }

  awaitable<void> await_end(asio::posix::stream_descriptor process) {
    error_code ignored;
    co_await process.async_wait(asio::posix::descriptor_base::wait_read, redirect_error(use_awaitable, ignored));
    const std::string how = kill_and_reap(std::exchange(pid_, 0));
    if (tunnel_ended_.expiry() == never) {
      tunnel_ended_.expires_after(tunnel_drain);
      co_await tunnel_ended_.async_wait(redirect_error(use_awaitable, ignored));
    }
    tunnel_.socket.close(ignored);
    tunnel_.input.close(ignored);
    tunnel_.output.close(ignored);
    launch_.on_end(how, output_.finish());
  }

  asio::io_context& io_;
  Launcher::Launch launch_;
  const bool has_tunnel_;
  pid_t pid_ = 0;
  Tunnel tunnel_;  // With no tunnel, only its output is open: the child's standard input.
  OutputLines output_;
  asio::steady_timer tunnel_ended_;  // Its expiry is `never` while the tunnel runs.
};

}  // namespace

std::shared_ptr<LaunchThread> launch_thread() try {
  static std::mutex mutex;
  static std::weak_ptr<LaunchThread> current;
  static pid_t owner = 0;  // A forked child needs its own.
  const std::lock_guard lock(mutex);
  auto thread = std::exchange(owner, ::getpid()) == ::getpid() ? current.lock() : nullptr;
  const auto destroy = [maker = owner](LaunchThread* unused) {
    if (maker == ::getpid()) delete unused;
  };
  if (!thread) current = thread = std::shared_ptr<LaunchThread>(new LaunchThread, destroy);
  return thread;
} catch (const std::runtime_error& error) {
  throw RpcError(ErrorCode::io_error, std::string("cannot start the thread for launches: ") + error.what());
}

Launcher::Kill start_child(LaunchThread& thread, Command command, Launcher::Launch launch, bool has_tunnel) {
  const auto child = std::make_shared<ChildProcess>(*thread.io, std::move(launch), has_tunnel);
  post(*thread.io, [child, command = std::move(command)] { child->start(command); });
  return [io = thread.io, weak = std::weak_ptr(child)] {
    post(*io, [weak] {
      if (const auto alive = weak.lock()) alive->kill();
    });
  };
}

}  // namespace rpcenv::detail
