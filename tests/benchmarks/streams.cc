// Streams, beside one-way messages and a plain TCP copy.
#include <sys/socket.h>

#include "tests/benchmarks/harness.h"
#include "tests/support/sockets.h"

namespace bench {
namespace {

using rpcenv::RpcEnv;

double seconds_of(const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  return seconds_since(start);
}

void copy_plainly(std::size_t pieces) {
  const test::Port port;
  port.listen();
  std::string piece(mib, 'x');
  const Forked writer([&] {
    const test::Socket socket = port.accept();
    for (std::size_t i = 0; i < pieces; ++i) socket.write(piece);
  });
  const test::Socket socket(port.number());
  for (std::size_t i = 0; i < pieces; ++i) {
    if (::recv(socket.descriptor(), piece.data(), mib, MSG_WAITALL) != mib)
      throw std::runtime_error("bytes are missing");
  }
}

// As the `send` load does.
void send_small(const rpcenv::RpcEndpointRef& sink, std::size_t count) {
  const std::string data(64, 'x');
  for (std::size_t sent = 1; sent <= count; ++sent) {
    sink.send(rpcenv::make_bytes("work", data));
    if (sent % 10'000 == 0) ask_echo(sink);
  }
}

}  // namespace

void serve_stream(RpcEnv& env) {
  const auto source = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(env);
  source->receive_stream("items", [](const Request& /*request*/, const rpcenv::RpcStreamContext<rpcenv::Bytes>& call) {
    const std::string data(std::stoull(std::string(call.header("size").value())), 'x');
    const Request same = call.header("same") ? rpcenv::make_bytes("", data) : Request();
    for (auto left = std::stoull(std::string(call.header("count").value())); left > 0; --left)
      call.write_sync(same ? same : rpcenv::make_bytes("", data));
    call.reply();
  });
  env.setup_endpoint("source", source);
}

void read_stream(const rpcenv::RpcEndpointRef& source, std::size_t count, std::size_t size, bool builds_each) {
  auto options = rpcenv::AskOptions().header("count", std::to_string(count)).header("size", std::to_string(size));
  if (!builds_each) options = options.header("same", "");
  const auto stream = source.open_stream(rpcenv::make_bytes("items", ""), options);
  std::size_t bytes = 0;
  while (const Request item = stream.read_sync()) bytes += data_of(item).size();
  if (bytes != count * size) throw std::runtime_error("bytes are missing");
}

bool streams() {
  constexpr std::size_t small_items = 2'000'000;
  constexpr std::size_t large_items = 2048;
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    serve(env, "sink", [](const Request& /*message*/) {});
    serve_stream(env);
    stay();
  });
  std::vector<double> small(rounds);
  std::vector<double> large(rounds);
  std::vector<double> built(rounds);
  for (int round = 0; round < rounds; ++round) {
    const double plain = seconds_of([] { copy_plainly(large_items); });
    RpcEnv env({.client_mode = true});
    const auto source = find(env, port.number(), "source");
    // The plain copy writes one buffer again and again.
    large[round] = plain / seconds_of([&] { read_stream(source, large_items, mib, false); });
    built[round] = plain / seconds_of([&] { read_stream(source, large_items, mib); });
    const double sends = seconds_of([&] { send_small(find(env, port.number(), "sink"), small_items); });
    small[round] = sends / seconds_of([&] { read_stream(source, small_items, 64); });
  }
  const double of_sends = percentile(small, 50);
  const double of_copy = percentile(large, 50);
  const bool small_holds = report("a stream of 64 B items", of_sends >= 0.8, of_sends, " times the rate of sends");
  const bool large_holds = report("a stream of 1 MiB items", of_copy >= 0.8, of_copy, " times a plain TCP copy");
  show("  each built anew", percentile(built, 50), " times that copy");
  return small_holds && large_holds;
}

}  // namespace bench
