#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "tests/benchmarks/harness.h"
#include "tests/support/folder.h"
#include "tests/support/sockets.h"

namespace bench {
namespace {

constexpr std::size_t file_mib = 2048;
constexpr std::size_t buffer_size = mib / 4;

// Reads to the end, checks every byte, and returns MiB a second.
double rate_of(const std::function<std::size_t(std::span<char>)>& read, std::string_view pattern) {
  const Clock::time_point start = Clock::now();
  std::string buffer(buffer_size, '\0');
  std::size_t total = 0;
  while (const std::size_t size = read(buffer)) {
    if (pattern.substr(total % (pattern.size() / 2), size) != std::string_view(buffer).substr(0, size))
      throw std::runtime_error("the bytes differ");
    total += size;
  }
  if (total < file_mib * mib) throw std::runtime_error("the file is short");
  return static_cast<double>(total) / mib / seconds_since(start);
}

}  // namespace

bool file_transfer() {
  const test::Folder folder;
  const std::string period = test::patterned_bytes(mib + 1);
  const std::string path = folder / "file";
  {
    std::ofstream file(path);
    for (std::size_t i = 0; i < file_mib; ++i) file << period;
  }
  const test::Port plain;
  const test::Port served;
  plain.listen();
  const Forked copier([&] {
    const test::Socket socket = plain.accept();
    const kj::AutoCloseFd file(::open(path.c_str(), O_RDONLY));
    std::string buffer(buffer_size, '\0');
    for (ssize_t size = 0; (size = ::read(file, buffer.data(), buffer.size())) > 0;)
      socket.write(std::string_view(buffer).substr(0, size));
  });
  const Forked server([&] {
    rpcenv::RpcEnv env({.port = served.number()});
    env.file_server().add_file(path);
    serve(env, "ready");
    stay();
  });

  const test::Socket socket(plain.number());
  const double tcp =
      rate_of([&](std::span<char> space) { return ::recv(socket.descriptor(), space.data(), space.size(), 0); },
              period + period);
  rpcenv::RpcEnv env({.client_mode = true});
  find(env, served.number(), "ready");
  rpcenv::FileChannel channel = env.open_channel(served.address().to_spark_url() + "/files/file");
  const double ours =
      rate_of([&](std::span<char> space) { return channel.read(std::as_writable_bytes(space)); }, period + period);
  const double peak = std::max(usage_of(server.id()).peak_mib, usage_of(::getpid()).peak_mib);
  return report("2 GiB file", ours >= tcp / 2 && peak < 64, ours / tcp, " times a plain TCP copy (", std::lround(ours),
                " and ", std::lround(tcp), " MiB/s); the larger process peaks at ", peak, " MiB");
}

}  // namespace bench
