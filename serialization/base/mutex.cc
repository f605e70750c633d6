#include "serialization/base/mutex.h"

#include <memory>

namespace rpcenv {

void LockScope::run_steps() noexcept {
  for (Step* next = std::exchange(first_, nullptr); next != nullptr;) {
    std::unique_ptr<Step>(std::exchange(next, next->next))->run();
  }
}

}  // namespace rpcenv
