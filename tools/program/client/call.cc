// `rpcenv ask` and `send`.
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <fmt/core.h>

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

// The far end would drop it, and tell only its own log.
void check_is_handled(Client& client, const rpcenv::RpcEndpointAddress& target, const rpcenv::AnyMessage& message,
                      const CallOptions& options) {
  const auto takes_it = [&](const rpcenv::HandlerInfo& handler) {
    return !handler.is_ask && handler.type_id == message.type_id() &&
           (handler.method.empty() || handler.method == message.as<rpcenv::Bytes>()->getMethod().cStr());
  };
  for (const rpcenv::EndpointInfo& endpoint : client.env.list_endpoints(target.address(), client.time_left())) {
    if (endpoint.name == target.name() && std::ranges::any_of(endpoint.handlers, takes_it)) return;
  }
  throw rpcenv::RpcError(rpcenv::ErrorCode::no_handler,
                         "'" + target.name() + "' has no handler for one-way messages of '" +
                             options.method.value_or(options.type) + "'; `rpcenv ls` shows those that it has");
}

// Whatever fails in `step`, the user's message has not run.
template <typename Step>
auto before_sending(Step step) try {
  return step();
} catch (const rpcenv::RpcError& error) {
  throw rpcenv::RpcError(error.code(), error.what(), rpcenv::Ran::no);
}

void ask(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common) {
  std::optional<UserSchema> schema;
  const rpcenv::AnyMessage request = make_request(options, common, schema);
  // Before the ask, so that a fault in it loses no reply.
  if (schema && options.reply_schema) schema.emplace(*options.reply_schema, options.import_folders);
  Client client("ask", target.address(), options.timeout, common);
  const auto ref = before_sending([&] { return client.env.setup_endpoint_ref(target, client.time_left()); });
  const rpcenv::AnyMessage reply = ref.ask_sync(request, client.time_left());
  try {
    schema ? std::cout << schema->to_json(reply) << '\n' : std::cout << data_of(reply.as<rpcenv::Bytes>());
  } catch (...) {
    throw rpcenv::RpcError(rpcenv::ErrorCode::bad_message, rpcenv::RpcError::from(std::current_exception()).what(),
                           rpcenv::Ran::yes);
  }
}

void send(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common) {
  std::optional<UserSchema> schema;
  const rpcenv::AnyMessage message = make_request(options, common, schema);
  std::optional<rpcenv::RpcError> dropped;
  Client client("send", target.address(), options.timeout, common, options.timeout);
  client.env.on_dead_letter([&](const rpcenv::DeadLetter& letter) { dropped = letter.reason; });
  before_sending([&] {
    const rpcenv::RpcEndpointRef ref = client.env.setup_endpoint_ref(target, client.time_left());
    check_is_handled(client, target, message, options);
    ref.send_sync(message, client.time_left());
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
