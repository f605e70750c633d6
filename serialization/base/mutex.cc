#include "serialization/base/mutex.h"

#include <rpcenv/rpc_error.h>

#include "serialization/base/log.h"
#include "serialization/base/refusals.h"
#include "serialization/base/text.h"

namespace rpcenv {

void LockScope::run_steps() noexcept {
  for (Step* next = std::exchange(first_, nullptr); next != nullptr;) {
    const std::unique_ptr<Step> step(std::exchange(next, next->next));
    try {
      step->run();
    } catch (...) {
      persist([thrown = std::current_exception()] {
        log_warning("an executor threw: " + printable(RpcError::from(thrown).what()));
      });
    }
  }
}

}  // namespace rpcenv
