#include "common/user_secret.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include <rpcenv/rpc_conf.h>

#include "common/settings.h"
#include "os/whole_file.h"

namespace program {

std::filesystem::path user_secret_file() {
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe): there is one thread yet
  return home == nullptr || *home == '\0' ? "" : std::filesystem::path(home) / ".rpcenv.secret";
}

std::filesystem::path make_user_secret_file() try {
  std::filesystem::path path = user_secret_file();
  if (path.empty()) throw std::runtime_error("HOME is not set");
  if (!exists(path)) {
    WholeFile file(path, S_IRUSR | S_IWUSR);
    file.write(rpcenv::make_secret() + '\n');
    file.commit_unless_there();
  }
  struct stat status {};
  checked(::stat(path.c_str(), &status), "read " + path.native());
  if (status.st_uid != ::geteuid()) throw std::runtime_error(path.native() + " belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    throw std::runtime_error("other users may use " + path.native() + ", so remove it and a new one is made");
  return path;
} catch (const std::exception& error) {
  throw std::runtime_error(std::string("cannot use this user's own secret: ") + error.what() +
                           "; or give a secret in " + secret_variable + ", or pass --insecure");
}

}  // namespace program
