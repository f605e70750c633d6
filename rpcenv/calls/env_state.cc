#include "rpcenv/calls/env_state.h"

#include <pthread.h>

#include "dispatcher/message_loop.h"
#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {

RpcError EnvState::inherited_error() {
  return {ErrorCode::env_stopped,
          "this env was made before a fork, and belongs to the parent process; make a new RpcEnv in the child"};
}

std::uint32_t EnvState::count_forks() {
  [[maybe_unused]] static const int is_counting = pthread_atfork(nullptr, nullptr, [] {
    ++forks_so_far_;
    // If a handler has forked, the child's thread is no longer anyone's worker.
    MessageLoop::leave();
    HandlerScope::forget();
  });
  return forks_so_far_;
}

}  // namespace rpcenv::detail
