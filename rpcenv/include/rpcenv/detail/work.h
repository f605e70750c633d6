#pragma once

#include <memory>
#include <utility>

namespace rpcenv::detail {

/// A function that may be move-only, to be called at most once.
class Work {
 public:
  virtual ~Work() = default;
  virtual void run() = 0;
};

using WorkPtr = std::unique_ptr<Work>;

template <typename Function>
WorkPtr make_work(Function function) {
  struct Typed final : Work {
    explicit Typed(Function&& given) : call(std::move(given)) {}
    void run() override { std::move(call)(); }
    Function call;
  };
  return std::make_unique<Typed>(std::move(function));
}

}  // namespace rpcenv::detail
