// Bulk transfers over a link with a long round trip and plenty of bandwidth.
#include <sys/socket.h>

#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <thread>

#include "tests/benchmarks/harness.h"
#include "tests/support/folder.h"
#include "tests/support/sockets.h"

namespace bench {
namespace {

using rpcenv::RpcEnv;

constexpr auto one_way = 50ms;
constexpr std::size_t total_mib = 512;
constexpr std::size_t message_size = std::size_t{16} << 10U;

// Passes on all that comes from `source`, each piece `one_way` later.
void delay(const test::Socket& source, const test::Socket& target) {
  std::mutex mutex;
  std::condition_variable has_more;
  std::deque<std::pair<Clock::time_point, std::string>> line;
  const std::jthread reader([&] {
    std::string buffer(mib, '\0');
    for (ssize_t size = 1; size > 0; has_more.notify_one()) {
      size = ::recv(source.descriptor(), buffer.data(), buffer.size(), 0);
      const std::lock_guard lock(mutex);
      line.emplace_back(Clock::now() + one_way, buffer.substr(0, std::max<ssize_t>(size, 0)));
    }
  });
  for (;;) {
    std::unique_lock lock(mutex);
    has_more.wait(lock, [&] { return !line.empty(); });
    const auto [due, bytes] = std::move(line.front());
    line.pop_front();
    lock.unlock();
    std::this_thread::sleep_until(due);
    if (bytes.empty() || !target.write(bytes)) return target.shut(SHUT_WR);
  }
}

// Gives `transfer` a port that leads to `server` the long way, for one connection. Returns MiB a second.
double rate_through_relay(const test::Port& server, const std::function<void(const test::Port&)>& transfer) {
  const test::Port port;
  port.listen();
  const Forked relay([&] {
    const test::Socket near = port.accept();
    const test::Socket far(server.number());
    const std::jthread back([&] { delay(far, near); });
    delay(near, far);
  });
  const Clock::time_point start = Clock::now();
  transfer(port);
  return total_mib / seconds_since(start);
}

void expect_all(std::size_t bytes) {
  if (bytes != total_mib * mib) throw std::runtime_error("bytes are missing");
}

double plain_rate() {
  const test::Port port;
  port.listen();
  const Forked server([&] {
    const test::Socket socket = port.accept();
    const std::string piece(mib, 'x');
    for (std::size_t i = 0; i < total_mib; ++i) socket.write(piece);
  });
  return rate_through_relay(port, [](const test::Port& relay) {
    const test::Socket socket(relay.number());
    std::string buffer(mib, '\0');
    std::size_t bytes = 0;
    for (ssize_t size = 0; (size = ::recv(socket.descriptor(), buffer.data(), mib, 0)) > 0;) bytes += size;
    expect_all(bytes);
  });
}

void read_file(const test::Port& relay) {
  RpcEnv env({.client_mode = true});
  rpcenv::FileChannel channel = env.open_channel(relay.address().to_spark_url() + "/files/file");
  std::vector<std::byte> buffer(mib);
  std::size_t bytes = 0;
  while (const std::size_t size = channel.read(buffer)) bytes += size;
  expect_all(bytes);
}

void read_items(const test::Port& relay) {
  RpcEnv env({.client_mode = true});
  read_stream(find(env, relay.number(), "source"), total_mib * mib / message_size, message_size);
}

void send_messages(const test::Port& relay) {
  RpcEnv env({.client_mode = true});
  const auto ref = find(env, relay.number(), "sink");
  const std::string data(message_size, 'x');
  for (std::size_t bytes = 0; bytes < total_mib * mib; bytes += message_size)
    ref.send_sync(rpcenv::make_bytes("work", data));
  expect_all(std::stoull(std::string(data_of(ref.ask_sync(rpcenv::make_bytes("work", ""))))));
}

}  // namespace

bool long_link() {
  const test::Folder folder;
  folder.write("file", "");
  std::filesystem::resize_file(folder / "file", total_mib * mib);
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    env.file_server().add_file(folder / "file");
    std::size_t bytes = 0;
    serve(
        env, "sink", [&](const Request& message) { bytes += data_of(message).size(); },
        [&](const Request& /*request*/, const Call& call) { call.reply(std::to_string(bytes)); });
    serve_stream(env);
    stay();
  });
  const double plain = plain_rate();
  show("plain TCP, 100 ms round trip", std::lround(plain), " MiB/s");
  const auto compare = [&](std::string_view name, void (*transfer)(const test::Port&)) {
    const double rate = rate_through_relay(port, transfer);
    return report(name, rate >= std::min(plain / 2, 100.0), std::lround(rate), " MiB/s, ", rate / plain, " of that");
  };
  const bool file_holds = compare("  a file", read_file);
  const bool stream_holds = compare("  a stream of 16 KiB items", read_items);
  return compare("  sends of 16 KiB", send_messages) && file_holds && stream_holds;
}

}  // namespace bench
