// `run_if_worker`: a worker's process, from its ticket to its exit.
#include "rpcenv/workers/worker_main.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <future>
#include <sstream>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/udp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

#include "rpcenv/workers/membership.h"
#include "rpcenv/workers/spawn.h"
#include "rpcenv/workers/tunnel.h"
#include "serialization/base/names.h"
#include "transport/net/socket.h"

namespace rpcenv {
namespace detail {
namespace {

constexpr std::size_t max_ticket_size = std::size_t{1} << 20U;
constexpr auto orphan_exit = orphan_shutdown + std::chrono::seconds(1);

std::atomic<bool> has_become_worker = false;

bool has_worker_argument() {
  std::ifstream arguments("/proc/self/cmdline");
  std::string last;
  for (std::string argument; std::getline(arguments, argument, '\0');) last = argument;
  return last == worker_argument;
}

void say(const std::string& line) { std::fprintf(stderr, "%s\n", line.c_str()); }

// The address of ours that ssh has connected to, or else the one that leads to the driver. Empty if it is not known.
std::string own_address(asio::io_context& io, const Ticket& ticket) {
  std::string address;
  if (ticket.has_tunnel) {
    const char* connection = std::getenv("SSH_CONNECTION");  // NOLINT(concurrency-mt-unsafe): there is one thread yet
    std::istringstream(connection == nullptr ? "" : connection) >> address >> address >> address;
    return address;
  }
  error_code error;
  for (const tcp::endpoint& driver : resolve(ticket.address.host(), ticket.address.port(), error)) {
    asio::ip::udp::socket route(io);
    route.connect({driver.address(), driver.port()}, error);  // This sends nothing.
    if (!error) return route.local_endpoint().address().to_string();
  }
  return address;
}

// Beside its driver, a worker listens where that does, unless ssh has shown a way from outside.
void choose_host(asio::io_context& io, Ticket& ticket, bool is_beside_driver) {
  if (!is_beside_driver && !ticket.has_tunnel && ticket.address.is_loopback() && ticket.address == ticket.local_address)
    throw std::runtime_error("the driver listens on loopback, on another machine; set spark.driver.host there");
  RpcConf& conf = ticket.conf;
  const std::string address = is_beside_driver && !ticket.has_tunnel ? "" : own_address(io, ticket);
  // A certificate has the host's name, and a link-local address means nothing elsewhere.
  if (!address.empty() && address.find('%') == std::string::npos && !is_loopback_host(address) &&
      conf.ssl_enabled != true) {
    conf.host = conf.bind_address = address;
  } else if (!is_beside_driver) {
    conf.host = conf.bind_address = "0.0.0.0";
  }
}

// Owns the standard input, and has a thread that watches for reasons to end. It lasts until the exit.
class WorkerMain {
 public:
  [[noreturn]] void run(const Serve& serve, const std::function<void(RpcConf&)>& configure) {
    int status = 0;
    try {
      Ticket ticket = read_ticket();
      start_env(ticket, configure);
      run_member(*core_, *env_, ticket, ::getpid(), serve,
                 [this](const std::string& why) { post(io_, [this, why] { on_driver_lost(why); }); });
      if (ticket.has_tunnel) tunnel_flushed_.get_future().wait();
    } catch (...) {
      say(fmt::format("this worker cannot join: {}", RpcError::from(std::current_exception()).what()));
      status = 1;
      if (core_) core_->shutdown(orphan_shutdown);
      if (core_ && !core_->await_termination(orphan_exit)) exit_at_once();
    }
    if (is_orphan_) {
      // Each thread of a dying driver may send another SIGCONT. That would undo the stop that LeakSanitizer waits for.
      ::prctl(PR_SET_PDEATHSIG, 0);
      end_own_children();
    }
    std::exit(is_orphan_ ? 1 : status);  // NOLINT(concurrency-mt-unsafe)
  }

 private:
  // The program's own reads then find nothing, and what it prints goes to standard error.
  Ticket read_ticket() {
    const auto take = [](int standard, int successor) {
      const int own = checked(::fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "take a standard descriptor");
      ::dup2(successor, standard);
      return own;
    };
    tunnel_.input.assign(take(STDIN_FILENO, kj::AutoCloseFd(::open("/dev/null", O_RDONLY | O_CLOEXEC))));
    std::string text;
    error_code incomplete;
    read_until(tunnel_.input, asio::dynamic_buffer(text, max_ticket_size), Ticket::end, incomplete);
    Ticket ticket = Ticket::parse(text);
    std::fflush(stdout);
    if (ticket.has_tunnel) tunnel_.output.assign(take(STDOUT_FILENO, STDERR_FILENO));
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    std::signal(SIGPIPE, [](int /*number*/) {});  // Unlike SIG_IGN, children do not inherit this.
    return ticket;
  }

  void start_env(Ticket& ticket, const std::function<void(RpcConf&)>& configure) {
    const bool is_beside_driver = make_real_platform()->machine() == ticket.machine;
    choose_host(io_, ticket, is_beside_driver);
    if (configure) configure(ticket.conf);
    RpcAddress way = is_beside_driver ? ticket.local_address : ticket.address;
    if (ticket.has_tunnel) {
      entrance_ = tcp::acceptor(io_, {asio::ip::address_v4::loopback(), 0});
      way = RpcAddress("127.0.0.1", entrance_.local_endpoint().port());
      write(tunnel_.output, asio::buffer(Tunnel::marker));
    }
    core_ = EnvCore::start(ticket.conf, make_real_platform({{ticket.address, way}}));
    env_ = core_->make_handle();
    co_spawn(io_, watch_lifeline(ticket.has_tunnel),
             [this](const std::exception_ptr&) { on_driver_lost("its standard input has closed"); });
    signals_.async_wait([this](error_code /*never*/, int /*number*/) {
      if (!is_orphan_) say("stopping on SIGTERM");
      core_->shutdown();
    });
    thread_ = real_runtime()->start_thread("rpcenv-lifeline", [this] { io_.run(); });
    ::prctl(PR_SET_PDEATHSIG, SIGCONT);  // In place of SIGKILL: from now on it ends by itself, unless it is stopped.
  }

  // Ends when standard input closes.
  asio::awaitable<void> watch_lifeline(bool has_tunnel) {
    if (has_tunnel) {
      co_await entrance_.async_accept(tunnel_.socket, asio::use_awaitable);
      entrance_.close();
      ::fcntl(tunnel_.socket.native_handle(), F_SETFD, FD_CLOEXEC);
      co_spawn(io_, tunnel_.send(), [this](const std::exception_ptr& /*none*/) { tunnel_flushed_.set_value(); });
    }
    co_await tunnel_.receive();
  }

  void on_driver_lost(const std::string& why) {
    if (is_orphan_.exchange(true)) return;
    core_->shutdown(orphan_shutdown);
    last_moment_.expires_after(orphan_exit);
    last_moment_.async_wait([](error_code /*never*/) { exit_at_once(); });
    say("this worker has lost its driver: " + why);
  }

  // Otherwise the launcher does that.
  static void end_own_children() {
    if (::getpgrp() == ::getpid()) ::kill(0, SIGTERM);
  }
  [[noreturn]] static void exit_at_once() {
    end_own_children();
    std::_Exit(1);
  }

  asio::io_context io_{1};
  Tunnel tunnel_{tcp::socket(io_), asio::posix::stream_descriptor(io_), asio::posix::stream_descriptor(io_)};
  tcp::acceptor entrance_{io_};
  std::promise<void> tunnel_flushed_;
  asio::signal_set signals_{io_, SIGTERM};
  asio::steady_timer last_moment_{io_};
  std::atomic<bool> is_orphan_ = false;
  std::shared_ptr<EnvCore> core_;
  std::unique_ptr<RpcEnv> env_;
  std::unique_ptr<Thread> thread_;
};

}  // namespace

bool is_unaware_worker() { return !has_become_worker && has_worker_argument(); }

}  // namespace detail

void run_if_worker(const Serve& serve, const std::function<void(RpcConf&)>& configure) {
  if (!detail::is_unaware_worker()) return;
  detail::has_become_worker = true;
  detail::WorkerMain().run(serve, configure);
}

}  // namespace rpcenv
