// `rpcenv ask` and `send`.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <iostream>
#include <thread>

#include <fmt/format.h>

#include "client/client.h"
#include "client/commands.h"
#include "client/json.h"
#include "client/user_schema.h"
#include "os/system.h"
#include "os/text.h"

namespace program {
namespace {

std::string read_standard_input(const CommonOptions& common) {
  const int limit_mib = common.load({}).max_message_size_mib;
  const std::size_t limit = std::min(limit_mib, 511) * (std::size_t{1} << 20U);  // Cap'n Proto's limit for one field.
  std::string input;
  std::string buffer(std::size_t{64} << 10U, '\0');
  while (const ssize_t bytes = checked(::read(STDIN_FILENO, buffer.data(), buffer.size()), "read standard input")) {
    if (input.append(buffer, 0, bytes).size() > limit) {
      throw rpcenv::RpcError(rpcenv::ErrorCode::too_large,
                             "standard input has over " + size_of(limit) + " (spark.rpc.message.maxSize)");
    }
  }
  return input;
}

// Loads `schema` if the message has one.
rpcenv::AnyMessage make_request(const CallOptions& options, const CommonOptions& common,
                                std::optional<UserSchema>& schema) {
  if (options.method) return rpcenv::make_bytes(*options.method, read_standard_input(common));
  if (options.schema.empty()) throw UsageError("give --schema, --type and JSON, or else --method");
  std::string json = options.json == "-" ? read_standard_input(common) : options.json;
  if (json.starts_with("\xEF\xBB\xBF")) json.erase(0, 3);
  return schema.emplace(options.schema, options.import_folders).from_json(options.type, json);
}

rpcenv::AskOptions next_call(Client& client, const CallOptions& options) {
  return rpcenv::AskOptions(client.time_left()).headers(options.headers);
}

// Those of the endpoint that take `message`. Nothing if its env does not say, as an interceptor may forbid.
std::optional<std::vector<rpcenv::HandlerInfo>> handlers_for(const rpcenv::AnyMessage& message,
                                                             const rpcenv::RpcEndpointRef& ref, Client& client,
                                                             const CallOptions& options) try {
  const auto takes_it = [&](const rpcenv::HandlerInfo& handler) {
    return handler.type_id == message.type_id() &&
           (handler.method.empty() || handler.method == message.as<rpcenv::Bytes>()->getMethod().cStr());
  };
  std::vector<rpcenv::HandlerInfo> handlers;
  for (const rpcenv::EndpointInfo& endpoint :
       client.env.list_endpoints(ref.address().value(), next_call(client, options))) {
    if (endpoint.name == ref.name()) std::ranges::copy_if(endpoint.handlers, std::back_inserter(handlers), takes_it);
  }
  return handlers;
} catch (const rpcenv::RpcError& error) {
  if (error.code() != rpcenv::ErrorCode::denied) throw;
  return std::nullopt;
}

// A handler for the very method comes before one for any, and then an ask's before a stream's.
bool is_stream(std::vector<rpcenv::HandlerInfo> handlers) {
  std::erase_if(handlers, [](const rpcenv::HandlerInfo& handler) { return !handler.is_ask; });
  const auto best = std::ranges::min_element(
      handlers, {}, [](const auto& one) { return std::pair(one.method.empty(), one.is_stream); });
  return best != handlers.end() && best->is_stream;
}

// The far end would drop it, and tell only its own log.
void check_is_handled(const rpcenv::AnyMessage& message, const rpcenv::RpcEndpointRef& ref, Client& client,
                      const CallOptions& options) {
  const auto handlers = handlers_for(message, ref, client, options);
  if (!handlers || !std::ranges::all_of(*handlers, &rpcenv::HandlerInfo::is_ask)) return;
  throw rpcenv::RpcError(rpcenv::ErrorCode::no_handler,
                         "'" + ref.name() + "' has no handler for one-way messages of '" +
                             options.method.value_or(options.type) + "'; `rpcenv ls` shows those that it has");
}

// The data as a string or, if it is not UTF-8, as an array of its bytes.
std::string json_of(const rpcenv::Message<rpcenv::Bytes>& message) {
  const std::string_view data = data_of(message);
  return as_utf8(data) == data ? json_string(data) : kj::str('[', kj::delimited(message->getData(), ","), ']').cStr();
}

void print(const rpcenv::AnyMessage& message, std::optional<UserSchema>& schema, bool as_line) try {
  if (!as_line) return void(std::cout << data_of(message.as<rpcenv::Bytes>()));
  std::cout << (schema ? schema->to_json(message) : json_of(message.as<rpcenv::Bytes>())) << std::endl;
} catch (...) {
  throw rpcenv::RpcError(rpcenv::ErrorCode::bad_message, rpcenv::RpcError::from(std::current_exception()).what(),
                         rpcenv::Ran::yes);
}

// Whatever fails in `step`, the user's message has not run.
template <typename Step>
auto before_sending(Step step) try {
  return step();
} catch (const rpcenv::RpcError& error) {
  throw rpcenv::RpcError(error.code(), error.what(), rpcenv::Ran::no);
}

// Leaves `stream` when the reader of our output does, also if no item comes to show that.
void print_stream(const rpcenv::AnyStream& stream, std::optional<UserSchema>& schema) {
  std::atomic<bool> is_output_closed = false;
  Pipe done;
  const std::jthread watcher([&] {
    std::array<pollfd, 2> watched{{{STDOUT_FILENO, 0, 0}, {done.read_end, POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(), -1) <= 0 || watched[0].revents == 0) return;
    is_output_closed = true;
    stream.cancel();
  });
  const Descriptor ends_watcher = std::move(done.write_end);
  try {
    for (rpcenv::AnyMessage item; std::cout && (item = stream.read_sync());) print(item, schema, true);
    if (std::cout) print(stream.finish_sync(), schema, true);
  } catch (const rpcenv::RpcError&) {
    if (!is_output_closed) throw;
    std::cout.setstate(std::ios::badbit);  // As the next write would have.
  }
}

void ask(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common) {
  std::optional<UserSchema> schema;
  const rpcenv::AnyMessage request = make_request(options, common, schema);
  // Before the ask, so that a fault in it loses no reply.
  if (schema && options.reply_schema) schema.emplace(*options.reply_schema, options.import_folders);
  Client client("ask", target.addresses(), options.timeout, common);
  const auto ref = before_sending([&] { return client.env.setup_endpoint_ref(target, next_call(client, options)); });
  const auto handlers = before_sending([&] { return handlers_for(request, ref, client, options); });
  if (!handlers || !is_stream(*handlers))
    return print(ref.ask_sync(request, next_call(client, options)), schema, schema.has_value());

  const rpcenv::AnyStream stream = ref.open_stream(
      request, options.has_own_timeout ? next_call(client, options) : rpcenv::AskOptions().headers(options.headers));
  stream.end_writes();
  print_stream(stream, schema);
}

void send(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common) {
  std::optional<UserSchema> schema;
  const rpcenv::AnyMessage message = make_request(options, common, schema);
  std::optional<rpcenv::RpcError> dropped;
  Client client("send", target.addresses(), options.timeout, common, options.timeout);
  client.env.on_dead_letter([&](const rpcenv::DeadLetter& letter) { dropped = letter.reason; });
  before_sending([&] {
    const rpcenv::RpcEndpointRef ref = client.env.setup_endpoint_ref(target, next_call(client, options));
    check_is_handled(message, ref, client, options);
    ref.send_sync(message, next_call(client, options));
  });
  client.env.shutdown();
  client.env.await_termination();
  if (dropped) throw dropped->within("the message was not sent");
}

int run(decltype(ask) call, const rpcenv::RpcEndpointAddress& target, const CallOptions& options,
        const CommonOptions& common) {
  const auto report = [&](const rpcenv::RpcError& error, int status) {
    if (!options.errors_as_json) throw;
    std::cerr << fmt::format(R"({{"code":"{}","ran":"{}","applicationCode":{},"reason":{},"message":{}}})",
                             to_string(error.code()), to_string(error.ran()), error.application_code(),
                             json_string(error.reason()), json_string(error.what()))
              << '\n';
    return status;
  };
  try {
    call(target, options, common);
    return 0;
  } catch (const rpcenv::RpcError& error) {
    return report(error, 1);
  } catch (const UsageError& error) {
    return report({rpcenv::ErrorCode::invalid_argument, error.what()}, 2);
  } catch (const std::exception& error) {
    return report({rpcenv::ErrorCode::invalid_argument, error.what()}, 1);
  }
}

}  // namespace

int run_ask(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common) {
  return run(ask, target, options, common);
}

int run_send(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common) {
  return run(send, target, options, common);
}

}  // namespace program
