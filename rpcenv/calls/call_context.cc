#include "rpcenv/calls/call_context.h"

#include <algorithm>
#include <array>
#include <locale>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <boost/algorithm/string/predicate.hpp>

#include "rpcenv/calls/caller.h"
#include "serialization/base/text.h"
#include "serialization/frames/failure.h"
#include "serialization/frames/header_codec.h"

namespace rpcenv::detail {
namespace {

constexpr std::string_view trace_parent = "traceparent";
constexpr std::string_view trace_state = "tracestate";
constexpr std::array<std::string_view, 5> not_inherited{"authorization", "proxy-authorization", "cookie", trace_parent,
                                                        trace_state};

bool is_same_header(std::string_view a, std::string_view b) {
  return a.size() == b.size() && boost::iequals(a, b, std::locale::classic());
}

const std::string* value_of(const Headers& headers, std::string_view name) {
  const auto found =
      std::ranges::find_if(headers, [&](const auto& header) { return is_same_header(header.first, name); });
  return found == headers.end() ? nullptr : &found->second;
}

// Null if there is no `traceparent`. The names in the result are in lower case.
Trace trace_in(const Headers& headers) {
  const std::string* parent = value_of(headers, trace_parent);
  if (parent == nullptr) return nullptr;
  auto trace = std::make_shared<Headers>();
  trace->emplace(trace_parent, *parent);
  if (const std::string* state = value_of(headers, trace_state)) trace->emplace(trace_state, *state);
  return trace;
}

// Drops whole members from the end of `tracestate`, as W3C Trace Context allows, until the headers fit their limit.
void cut_trace_state(Headers& headers) {
  const std::size_t size = size_of_headers(headers);
  const auto found = headers.find(trace_state);
  if (size <= max_headers_size || found == headers.end()) return;
  std::string& state = found->second;
  const std::size_t end = state.rfind(',', state.size() - std::min(size - max_headers_size, state.size()));
  end == 0 || end == std::string::npos ? void(headers.erase(found)) : state.resize(end);
}

// A trace in `headers` stays. Ours is cut, or left out, if the headers would pass their limit.
void add_trace(const Headers& trace, Headers& headers) {
  if (value_of(headers, trace_parent) != nullptr) return;
  const auto parent = headers.insert(*trace.find(trace_parent)).first;
  if (size_of_headers(headers) > max_headers_size) return void(headers.erase(parent));
  if (value_of(headers, trace_state) == nullptr) headers.insert(trace.begin(), trace.end());
  cut_trace_state(headers);
}

}  // namespace

AskOptions CallContext::changed(AskOptions options, const std::function<void(CallContext&)>& change) {
  auto context = std::make_shared<CallContext>(options.context_ ? *options.context_ : CallContext());
  change(*context);
  options.context_ = std::move(context);
  return options;
}

void CallContext::inherit(const Headers& outer) {
  if (!trace) trace = trace_in(outer);
  for (const auto& header : outer) {
    const auto matches = [&](std::string_view name) { return is_same_header(header.first, name); };
    if (std::ranges::none_of(not_inherited, matches)) headers.insert(header);
  }
}

void CallContext::begin_outgoing(Caller& caller, InterceptedCall call, std::uint64_t pin) {
  call.headers = std::move(headers);
  if (trace) add_trace(*trace, call.headers);
  intercept(caller, call);
  if (trace) cut_trace_state(headers);  // An interceptor may have added headers.
  encoded_headers = encode_headers(headers, pin);
}

void CallContext::begin_incoming(Caller& caller, InterceptedCall call, Duration queue_time) {
  call.is_incoming = true;
  queue_time_ = queue_time;
  intercept(caller, call);
  trace = trace_in(headers);
}

void CallContext::intercept(Caller& caller, InterceptedCall& call) {
  caller_ = &caller;
  began_ = caller.now();
  std::optional<RpcError> thrown;
  try {
    for (const Interceptor& interceptor : caller.conf().interceptors) interceptor(call);
  } catch (...) {
    thrown = RpcError::from(std::current_exception());
  }
  after_ = std::move(call.after_);
  headers = std::move(call.headers);
  if (!thrown) return;
  const ErrorCode code = thrown->code() == ErrorCode::unknown ? ErrorCode::denied : thrown->code();
  throw RpcError(code, std::string(thrown->reason()), Ran::no, thrown->application_code());
}

void CallContext::end(std::optional<RpcError> error, BodyPtr reply) {
  if (after_.empty()) return;
  CallOutcome outcome{std::move(error), AnyMessage(std::move(reply)), queue_time_, caller_->now() - began_};
  auto report = [&caller = *caller_, after = std::exchange(after_, {}), outcome = std::move(outcome)] {
    for (auto function = after.rbegin(); function != after.rend() && !caller.state().has_crashed(); ++function) {
      try {
        (*function)(outcome);
      } catch (...) {
        caller.warnings().log(
            fmt::format("an interceptor threw after a call: {}", RpcError::from(std::current_exception()).what()));
      }
    }
  };
  IoScope::is_entered() || LockScope::is_entered() ? caller_->completions().post(std::move(report)) : report();
}

void CallContext::end_with(const BodyPtr& reply) {
  if (!after_.empty()) is_failure(*reply) ? end(decode_failure(*reply)) : end(std::nullopt, reply);
}

}  // namespace rpcenv::detail
