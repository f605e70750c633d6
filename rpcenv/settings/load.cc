// RpcConf to and from text.
#include <glog/logging.h>

#include <rpcenv/rpc_conf.h>
#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/general_ssl.h"
#include "rpcenv/settings/properties.h"
#include "rpcenv/settings/small_file.h"
#include "rpcenv/settings/table.h"
#include "rpcenv/settings/values.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

using Empty = settings::Properties::Empty;

constexpr std::size_t max_file_size = std::size_t{1} << 20U;
constexpr std::size_t max_shown = 100;
constexpr std::string_view role_key = "spark.executor.id";

std::string duration_hint() { return fmt::format(" (a whole number and then {})", settings::duration_units); }

bool is_drivers_address(const RpcConf& conf, std::string_view key) {
  const bool is_executor = !conf.executor_id.empty() && conf.executor_id != "driver";
  return is_executor && (key == "spark.driver.host" || key == "spark.driver.bindAddress" || key == "spark.driver.port");
}

bool is_used(const RpcConf& conf, std::string_view key) {
  return settings::find(key) != nullptr && !is_drivers_address(conf, key);
}

bool is_secret(std::string_view key) {
  const settings::Setting* setting = settings::find(key);
  return setting != nullptr && setting->field.is_secret;
}

// `origin`, such as a file and line, begins every error and warning.
void apply(RpcConf& conf, const std::string& origin, std::string_view key, std::string_view value) {
  const auto refuse = [&](std::string_view why) {
    throw RpcError(ErrorCode::invalid_argument, fmt::format("{}{}: {}", origin, key, why));
  };
  if (const auto advice = settings::cannot_honour(key, value)) refuse(*advice);
  if (settings::is_kept_for_general_ssl(key)) conf.general_ssl[std::string(key)] = value;
  if (const auto nearest = settings::correction(key)) {
    LOG(WARNING) << origin << "unknown key " << quote(key.substr(0, max_shown)) << "; the nearest is " << *nearest;
  }
  const settings::Setting* setting = settings::find(key);
  if (setting == nullptr || is_drivers_address(conf, key) || setting->field.parse(conf, value)) return;
  const std::string& expected = setting->field.expected;
  refuse(fmt::format("expected {}{}, not {}", expected, expected.starts_with("a duration") ? duration_hint() : "",
                     quote(value.substr(0, max_shown))));
}

}  // namespace

void RpcConf::set(std::string_view key, std::string_view value) {
  key = settings::trim(key);
  const std::size_t open = value.find("${");
  const std::size_t close = value.find('}', std::min(open, value.size()));
  if (is_used(*this, key) && close != std::string_view::npos) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("{}: {} would be taken as it stands, since only a properties file can refer to other "
                               "values, and only to those that are set",
                               key, printable(value.substr(open, close + 1 - open))));
  }
  apply(*this, "", key, value);
}

void RpcConf::load(const std::filesystem::path& file) {
  const std::string text = settings::read_small_file(file, "the properties file", max_file_size);
  if (text.find('\0') != std::string::npos) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("{} is binary or UTF-16; save it as UTF-8 text", quote(file.native())));
  }
  const settings::Properties properties(text);
  RpcConf loaded = *this;
  const auto load_key = [&](const std::string& key, const settings::Properties::Entry& entry) {
    const std::string origin = fmt::format("{}:{}: ", printable(file.native()), entry.line);
    std::string value = entry.escaped_value;
    try {
      if (is_used(loaded, key)) value = properties.value(key, is_secret(key) ? Empty::refuse : Empty::allow);
    } catch (const RpcError& error) {
      throw error.within(origin + key);
    }
    try {
      if (settings::is_kept_for_general_ssl(key)) value = properties.value(key);
    } catch (const RpcError&) {  // This key may never be used. If it is, `set` refuses its unexpanded reference.
    }
    apply(loaded, origin, key, value);
  };
  // The role decides what some other keys mean.
  const auto& entries = properties.entries();
  if (const auto role = entries.find(std::string(role_key)); role != entries.end()) load_key(role->first, role->second);
  for (const auto& [key, entry] : entries) load_key(key, entry);
  *this = std::move(loaded);
}

std::map<std::string, std::string> RpcConf::settings() const {
  const RpcConf in_effect = resolved();
  std::map<std::string, std::string> values;
  for (const settings::Setting& setting : settings::table()) {
    const auto value = setting.field.print(in_effect);
    if (value && !setting.field.is_secret) values.emplace(setting.key, *value);
  }
  return values;
}

std::string RpcConf::to_properties() const {
  std::string text;
  for (const auto& [key, value] : settings()) text += settings::property_line(key, value);
  return text;
}

std::chrono::nanoseconds parse_duration(std::string_view text) {
  const auto duration = settings::parse_duration(text);
  if (!duration)
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("expected a duration{}, not {}", duration_hint(), quote(text)));
  return *duration;
}

}  // namespace rpcenv
