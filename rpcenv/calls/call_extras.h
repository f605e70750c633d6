#pragma once

#include <memory>
#include <vector>

#include <rpcenv/ask_options.h>

#include "dispatcher/runtime/clock.h"
#include "rpcenv/calls/cancellation.h"
#include "rpcenv/calls/request_context.h"

namespace rpcenv::detail {

/// The parts of `AskOptions` that most calls do without.
struct CallExtras {
  /// Null if there are none.
  static const CallExtras* of(const AskOptions& options) { return options.extras_.get(); }

  /// `options`, with what `change` does to a copy of their extras.
  template <typename Change>
  static AskOptions changed(AskOptions options, Change change) {
    auto extras = options.extras_ ? std::make_shared<CallExtras>(*options.extras_) : std::make_shared<CallExtras>();
    change(*extras);
    options.extras_ = std::move(extras);
    return options;
  }

  Headers headers;
  /// The rest come from `within`.
  TimePoint deadline = never;
  Trace trace;
  std::vector<std::shared_ptr<Cancellation>> cancellations;
};

/// For a call that has none. It is never destroyed, since an env may outlast `main`.
inline const Headers& no_headers() {
  static const Headers& none = *new Headers();
  return none;
}

}  // namespace rpcenv::detail
