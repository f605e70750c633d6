// The program that hosts an env may use OpenSSL too, and its state is shared by the whole process.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace rpcenv {

/// While it lives, this thread's queue of OpenSSL errors holds only ours. It then puts back those that were there.
/// OpenSSL needs an empty queue to tell why a call has failed, and a handshake empties it.
class OwnErrorQueue {
 public:
  OwnErrorQueue();
  OwnErrorQueue(const OwnErrorQueue&) = delete;
  OwnErrorQueue& operator=(const OwnErrorQueue&) = delete;
  ~OwnErrorQueue();

 private:
  struct Entry {
    unsigned long code;
    std::string file;
    int line;
    std::string function;
    std::string text;
  };

  std::vector<Entry> saved_;
};

/// Before the first use. If that is the process's first too, OpenSSL is told not to clean up at exit, which could come
/// before the destructor of a global env.
void start_openssl();

/// If OpenSSL cleans up all the same, `end_env` is called first, unless it has gone.
void before_openssl_cleanup(std::weak_ptr<const std::function<void()>> end_env);

}  // namespace rpcenv
