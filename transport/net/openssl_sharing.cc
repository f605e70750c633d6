#include "transport/net/openssl_sharing.h"

#include <cstdlib>
#include <mutex>
#include <utility>

#include <openssl/crypto.h>
#include <openssl/err.h>

namespace rpcenv {
namespace {

using EnvEnds = std::vector<std::weak_ptr<const std::function<void()>>>;

constinit std::mutex env_ends_mutex;

EnvEnds& env_ends() {
  static EnvEnds& ends = *new EnvEnds();  // Never destroyed, since it is read at exit.
  return ends;
}

void end_envs() {
  std::unique_lock lock(env_ends_mutex);
  const EnvEnds taken = std::exchange(env_ends(), {});
  lock.unlock();
  for (const auto& weak : taken) {
    if (const auto end = weak.lock()) (*end)();
  }
}

}  // namespace

OwnErrorQueue::OwnErrorQueue() {
  const char* file = nullptr;
  const char* function = nullptr;
  const char* text = nullptr;
  int line = 0;
  int flags = 0;
  while (const unsigned long code = ERR_get_error_all(&file, &line, &function, &text, &flags))
    saved_.push_back({code, file, line, function, text});
}

OwnErrorQueue::~OwnErrorQueue() {
  if (ERR_peek_error() != 0) ERR_clear_error();
  for (const auto& [code, file, line, function, text] : saved_) {
    ERR_new();
    ERR_set_debug(file.c_str(), line, function.c_str());
    ERR_set_error(ERR_GET_LIB(code), ERR_GET_REASON(code), text.empty() ? nullptr : "%s", text.c_str());
  }
}

void start_openssl() {
  static std::once_flag once;
  std::call_once(once, [] {
    // This changes nothing, and fails once OpenSSL has allocated memory.
    const bool was_started = CRYPTO_set_mem_functions(nullptr, nullptr, nullptr) == 0;
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    if (was_started) std::atexit(end_envs);
    // For any other clean-up. By then open connections still work, but no handshake does.
    OPENSSL_atexit(end_envs);
  });
}

void before_openssl_cleanup(std::weak_ptr<const std::function<void()>> end_env) {
  const std::lock_guard lock(env_ends_mutex);
  std::erase_if(env_ends(), [](const auto& weak) { return weak.expired(); });
  env_ends().push_back(std::move(end_env));
}

}  // namespace rpcenv
