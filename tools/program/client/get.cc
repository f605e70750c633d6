// `rpcenv get`.
#include <unistd.h>

#include <climits>
#include <csignal>

#include "client/client.h"
#include "client/commands.h"
#include "os/console.h"
#include "os/whole_file.h"

namespace program {
namespace {

using namespace std::chrono_literals;

void remove_on_interrupt(const std::string& path) {
  static std::array<char, PATH_MAX> doomed{};
  path.copy(doomed.data(), doomed.size() - 1);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const auto before = std::signal(number, [](int caught) {
      ::unlink(doomed.data());
      std::signal(caught, SIG_DFL);
      std::raise(caught);
    });
    if (before == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

rpcenv::RpcAddress server_of(const std::string& uri) try {
  return rpcenv::RpcAddress::parse(uri.substr(0, uri.find('/', std::string_view("spark://").size())));
} catch (const rpcenv::RpcError& error) {
  throw UsageError(error.what());
}

}  // namespace

int run_get(const std::string& uri, const std::string& output, std::chrono::nanoseconds timeout,
            const CommonOptions& common) {
  Client client("get", {server_of(uri)}, timeout, common);
  rpcenv::FileChannel channel = client.env.open_channel(uri, timeout);
  std::optional<WholeFile> file;
  if (output != "-") remove_on_interrupt(file.emplace(output, channel.is_executable() ? 0777 : 0666).draft());

  Console console;
  std::string buffer(std::size_t{256} << 10U, '\0');
  std::uint64_t done = 0;
  std::chrono::steady_clock::time_point next_progress;
  while (const std::size_t size = channel.read(std::as_writable_bytes(std::span(buffer)))) {
    const std::string_view bytes(buffer.data(), size);
    file ? file->write(bytes) : console.pass_on(STDOUT_FILENO, bytes);
    done += size;
    if (const auto now = std::chrono::steady_clock::now(); now >= next_progress) {
      console.show_progress(done, channel.size(), size_of(done) + " of " + size_of(channel.size()));
      next_progress = now + 100ms;
    }
  }
  if (file) file->commit();
  return 0;
}

}  // namespace program
