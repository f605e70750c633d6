// Takes any Asio completion token and erases it at once, so that the rest of an operation is compiled only once.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>

#include <rpcenv/detail/body_ptr.h>
#include <rpcenv/detail/build_check.h>
#include <rpcenv/detail/task.h>
#include <rpcenv/endpoint_executor.h>

namespace rpcenv::detail {

class Caller;

/// What a cancellation slot calls. The operation fills it in as it starts.
struct Canceller {
  void cancel() const;

  std::weak_ptr<Caller> caller;
  std::atomic<std::uint64_t> call = 0;
};

/// The handler of one operation.
class Completion {
 public:
  /// Where the handler runs.
  enum class Place : std::uint8_t {
    ambient,       ///< In the inbox of the endpoint that began the operation, else on the shared loop.
    internal,      ///< It only sets a future, so on the env's internal loop.
    own_executor,  ///< Through `post`.
    at_once,       ///< It only wakes a blocked caller.
  };

  explicit Completion(Place where) : place(where) {}
  virtual ~Completion() = default;

  virtual void invoke(std::exception_ptr error, BodyPtr reply) = 0;
  /// `work` owns this object.
  virtual void post(Task /*work*/) {}
  /// Whether `post` goes straight to an endpoint's inbox, through no code of a user's.
  virtual bool posts_to_endpoint() const { return false; }

  const Place place;
  std::shared_ptr<Canceller> canceller;
};

using CompletionPtr = std::unique_ptr<Completion>;

template <typename Token>
inline constexpr bool is_future_token = false;
template <typename Allocator>
inline constexpr bool is_future_token<boost::asio::use_future_t<Allocator>> = true;

/// Completes with just the error.
struct WithNothing {
  template <typename Handler>
  void operator()(Handler handler, std::exception_ptr error, const BodyPtr& /*reply*/) const {
    std::move(handler)(std::move(error));
  }
};

/// Completes with the error and the reply as a `Result`.
template <typename Result>
struct WithReply {
  template <typename Handler>
  void operator()(Handler handler, std::exception_ptr error, BodyPtr reply) const {
    std::move(handler)(std::move(error), Result(std::move(reply)));
  }
};

/// Completes with the error and what `make(reply)` returns, or else with what that throws.
template <typename Make>
struct WithResult {
  template <typename Handler>
  void operator()(Handler handler, std::exception_ptr error, BodyPtr reply) const {
    std::invoke_result_t<const Make&, BodyPtr> result{};
    try {
      if (!error) result = make(std::move(reply));
    } catch (...) {
      error = std::current_exception();
    }
    std::move(handler)(std::move(error), std::move(result));
  }

  Make make;
};

template <typename Handler, typename Finish>
class HandlerCompletion : public Completion {
 public:
  HandlerCompletion(Place where, Handler handler, Finish finish)
      : Completion(where), handler_(std::move(handler)), finish_(std::move(finish)) {}

  void invoke(std::exception_ptr error, BodyPtr reply) final {
    finish_(std::move(handler_), std::move(error), std::move(reply));
  }

 protected:
  Handler handler_;
  [[no_unique_address]] Finish finish_;
};

template <typename Handler, typename Finish>
class ExecutorCompletion final : public HandlerCompletion<Handler, Finish> {
 public:
  ExecutorCompletion(Handler handler, Finish finish)
      : HandlerCompletion<Handler, Finish>(Completion::Place::own_executor, std::move(handler), std::move(finish)),
        guard_(boost::asio::get_associated_executor(this->handler_)) {}

  void post(Task work) override {
    boost::asio::post(guard_.get_executor(), [work = std::move(work)]() mutable { work(); });
  }

  bool posts_to_endpoint() const override {
    using Executor = boost::asio::associated_executor_t<Handler>;
    if constexpr (std::is_same_v<Executor, boost::asio::any_io_executor>) {
      return guard_.get_executor().target_type() == typeid(EndpointExecutor);
    }
    return std::is_same_v<Executor, EndpointExecutor>;
  }

 private:
  boost::asio::executor_work_guard<boost::asio::associated_executor_t<Handler>> guard_;
};

/// What Asio gives a handler that has none. It differs among versions.
using NoExecutor = boost::asio::associated_executor_t<WithNothing>;

template <bool is_future, typename Handler, typename Finish>
CompletionPtr make_completion(Handler handler, Finish finish) {
  auto slot = boost::asio::get_associated_cancellation_slot(handler);
  CompletionPtr completion;
  if constexpr (is_future || std::is_same_v<boost::asio::associated_executor_t<Handler>, NoExecutor>) {
    const auto place = is_future ? Completion::Place::internal : Completion::Place::ambient;
    completion = std::make_unique<HandlerCompletion<Handler, Finish>>(place, std::move(handler), std::move(finish));
  } else {
    completion = std::make_unique<ExecutorCompletion<Handler, Finish>>(std::move(handler), std::move(finish));
  }
  if (slot.is_connected()) {
    completion->canceller = std::make_shared<Canceller>();
    slot.assign([canceller = completion->canceller](boost::asio::cancellation_type type) {
      // The request may have run, which `total` forbids.
      using Type = boost::asio::cancellation_type;
      if ((type & (Type::terminal | Type::partial)) != Type::none) canceller->cancel();
    });
  }
  return completion;
}

/// Calls `start(completion)` when `token` says so.
template <typename Signature, typename Token, typename Start, typename Finish>
auto initiate(Token& token, Start start, Finish finish) {
  return boost::asio::async_initiate<Token, Signature>(
      [](auto handler, Start begin, Finish end) {
        std::move(begin)(make_completion<is_future_token<std::decay_t<Token>>>(std::move(handler), std::move(end)));
      },
      token, std::move(start), std::move(finish));
}

/// The same for an operation that completes as `WithResult` does.
template <typename Token, typename Start, typename Make>
auto initiate_for_result(Token& token, Start start, Make make) {
  using Result = std::invoke_result_t<const Make&, BodyPtr>;
  return initiate<void(std::exception_ptr, Result), Token>(token, std::move(start), WithResult<Make>{std::move(make)});
}

}  // namespace rpcenv::detail
