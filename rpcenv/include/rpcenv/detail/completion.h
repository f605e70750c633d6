// Takes any Asio completion token and erases it at once, so that the rest of an operation is compiled only once.
#pragma once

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
class Operation;
using OperationPtr = std::shared_ptr<Operation>;

/// What runs when an operation has completed.
class Completion {
 public:
  /// Where it runs.
  enum class Place : std::uint8_t {
    inbox,           ///< In the inbox of the endpoint that started the operation, or else on the shared loop.
    future,          ///< It only sets a future, so on the env's internal loop.
    own_executor,    ///< Through `post`.
    any_thread,      ///< The library's own next step: on any thread that holds no lock.
    blocked_thread,  ///< It only wakes a thread, so at once.
  };

  explicit Completion(Place where) : place(where) {}
  virtual ~Completion() = default;

  virtual void invoke(std::exception_ptr error, Operation& operation) = 0;
  /// `task` owns this object.
  virtual void post(Task /*task*/) {}  // NOLINT(performance-unnecessary-value-param)
  /// Whether `post` goes straight to an endpoint's inbox, and so runs no user code.
  virtual bool posts_to_endpoint() const { return false; }

  const Place place;
};

using CompletionPtr = std::unique_ptr<Completion>;

void start(const OperationPtr& operation, CompletionPtr completion);
/// Starts it, blocks until it has completed, and throws its error.
void await(Operation& operation);
void cancel(const std::weak_ptr<Operation>& operation);

/// An operation that has not started, and the way to get its result once it has succeeded.
template <typename Result>
struct Async {
  Result wait() const {
    await(*operation);
    return take_result(*operation);
  }

  OperationPtr operation;
  Result (*take_result)(Operation&) = [](Operation& /*done*/) {};  ///< It may throw.
};

template <typename Result, typename Raw, typename Handler>
class HandlerCompletion : public Completion {
 public:
  HandlerCompletion(Place where, Handler handler, Raw (*take_result)(Operation&))
      : Completion(where), handler_(std::move(handler)), take_result_(take_result) {}

  void invoke(std::exception_ptr error, Operation& operation) final {
    if constexpr (std::is_void_v<Result>) {
      std::move(handler_)(std::move(error));
    } else {
      Result result{};
      try {
        if (!error) result = static_cast<Result>(take_result_(operation));
      } catch (...) {
        error = std::current_exception();
      }
      std::move(handler_)(std::move(error), std::move(result));
    }
  }

 protected:
  Handler handler_;
  Raw (*take_result_)(Operation&);
};

template <typename Result, typename Raw, typename Handler>
class ExecutorCompletion final : public HandlerCompletion<Result, Raw, Handler> {
  using Executor = boost::asio::associated_executor_t<Handler>;

 public:
  using HandlerCompletion<Result, Raw, Handler>::HandlerCompletion;

  void post(Task task) override {
    boost::asio::post(guard_.get_executor(), [task = std::move(task)]() mutable { task(); });
  }
  bool posts_to_endpoint() const override {
    if constexpr (std::is_same_v<Executor, boost::asio::any_io_executor>) {
      return guard_.get_executor().target_type() == typeid(EndpointExecutor);
    }
    return std::is_same_v<Executor, EndpointExecutor>;
  }

 private:
  boost::asio::executor_work_guard<Executor> guard_{boost::asio::get_associated_executor(this->handler_)};
};

template <typename Token>
inline constexpr bool is_future_token = false;
template <typename Allocator>
inline constexpr bool is_future_token<boost::asio::use_future_t<Allocator>> = true;

/// What Asio gives a handler that has no executor. It differs among versions.
using NoExecutor = boost::asio::associated_executor_t<void (*)()>;

template <typename Result, bool is_future, typename Raw, typename Handler>
void start_with_handler(const Async<Raw>& async, Handler handler) {
  using Place = Completion::Place;
  if (auto slot = boost::asio::get_associated_cancellation_slot(handler); slot.is_connected()) {
    slot.assign([operation = std::weak_ptr(async.operation)](boost::asio::cancellation_type type) {
      // `total` cancellation promises no side effects, but the request may have run.
      using Type = boost::asio::cancellation_type;
      if ((type & (Type::terminal | Type::partial)) != Type::none) detail::cancel(operation);
    });
  }
  constexpr bool has_executor = !is_future && !std::is_same_v<boost::asio::associated_executor_t<Handler>, NoExecutor>;
  using Typed = std::conditional_t<has_executor, ExecutorCompletion<Result, Raw, Handler>,
                                   HandlerCompletion<Result, Raw, Handler>>;
  constexpr Place place = has_executor ? Place::own_executor : is_future ? Place::future : Place::inbox;
  detail::start(async.operation, std::make_unique<Typed>(place, std::move(handler), async.take_result));
}

template <typename Result>
struct SignatureOf : std::type_identity<void(std::exception_ptr, Result)> {};
template <>
struct SignatureOf<void> : std::type_identity<void(std::exception_ptr)> {};

/// Starts the `Async` that `make()` returns, when `token` says so. Its result is converted to `Result`.
template <typename Result, typename Token, typename Make>
auto initiate(Token& token, Make make) {
  return boost::asio::async_initiate<Token, typename SignatureOf<Result>::type>(
      [](auto handler, Make given) {
        start_with_handler<Result, is_future_token<std::decay_t<Token>>>(std::move(given)(), std::move(handler));
      },
      token, std::move(make));
}

}  // namespace rpcenv::detail
