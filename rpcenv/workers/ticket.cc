#include "rpcenv/workers/ticket.h"

#include <map>
#include <sstream>

#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/table.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

Ticket Ticket::parse(std::string_view text) {
  std::map<std::string, std::string> values;
  std::istringstream lines{std::string(text)};
  for (std::string key, value; std::getline(lines, key, '=') && std::getline(lines, value);)
    values[key] = percent_decode(value).value_or("");
  if (!values.contains("token") || !text.ends_with(end))
    throw RpcError(ErrorCode::invalid_argument, "its standard input does not bring what the driver wrote there");

  Ticket ticket{.conf = {.name = values["name"]},
                .index = std::stoull(values["index"]),
                .token = values["token"],
                .group = values["group"],
                .driver = PeerId{std::stoull(values["driver"])},
                .address = RpcAddress::parse(values["address"]),
                .local_address = RpcAddress::parse(values["localAddress"]),
                .machine = values["machine"],
                .has_tunnel = values.contains("tunnel")};
  for (const auto& [key, value] : values) {
    const settings::Setting* setting = settings::find(key);
    if (setting != nullptr && !setting->field.parse(ticket.conf, value))
      throw RpcError(ErrorCode::invalid_argument, fmt::format("it cannot use the driver's {}", key));
  }
  return ticket;
}

std::string Ticket::to_text() const {
  std::string text;
  const auto add = [&](std::string_view key, std::string_view value) {
    text += fmt::format("{}={}\n", key, percent_encode(value));
  };
  add("name", conf.name);
  add("index", std::to_string(index));
  add("token", token);
  add("group", group);
  add("driver", std::to_string(static_cast<std::uint64_t>(driver)));
  add("address", address.to_spark_url());
  add("localAddress", local_address.to_spark_url());
  add("machine", machine);
  for (const settings::Setting& setting : settings::table()) {
    if (const auto value = setting.field.print(conf)) add(setting.key, *value);
  }
  return text + '\n';
}

}  // namespace rpcenv::detail
