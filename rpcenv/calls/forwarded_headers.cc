#include "rpcenv/calls/forwarded_headers.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <boost/algorithm/string/predicate.hpp>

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

}  // namespace

Trace trace_in(const Headers& headers) {
  const std::string* parent = value_of(headers, trace_parent);
  if (parent == nullptr) return nullptr;
  auto trace = std::make_shared<Headers>();
  trace->emplace(trace_parent, *parent);
  if (const std::string* state = value_of(headers, trace_state)) trace->emplace(trace_state, *state);
  return trace;
}

void inherit_headers(const Headers& outer, Headers& headers) {
  for (const auto& header : outer) {
    const auto matches = [&](std::string_view name) { return is_same_header(header.first, name); };
    if (std::ranges::none_of(not_inherited, matches)) headers.insert(header);
  }
}

void add_trace(const Headers& trace, Headers& headers) {
  if (value_of(headers, trace_parent) != nullptr) return;
  const auto parent = headers.insert(*trace.find(trace_parent)).first;
  if (size_of_headers(headers) > max_headers_size) return void(headers.erase(parent));
  if (value_of(headers, trace_state) == nullptr) headers.insert(trace.begin(), trace.end());
  cut_trace_state(headers);
}

void cut_trace_state(Headers& headers) {
  const std::size_t size = size_of_headers(headers);
  const auto found = headers.find(trace_state);
  if (size <= max_headers_size || found == headers.end()) return;
  std::string& state = found->second;
  const std::size_t end = state.rfind(',', state.size() - std::min(size - max_headers_size, state.size()));
  end == 0 || end == std::string::npos ? void(headers.erase(found)) : state.resize(end);
}

}  // namespace rpcenv::detail
