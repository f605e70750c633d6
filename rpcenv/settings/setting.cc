#include "rpcenv/settings/setting.h"

#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/values.h"
#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv::settings {
namespace {

// `parse` gives an optional that converts to the member's type.
template <typename T, typename Parse, typename Print>
Field make_field(Member<T> member, std::string expected, Parse parse, Print print) {
  const auto assign = [member, parse](RpcConf& conf, std::string_view text) {
    const auto value = parse(text);
    if (value) std::visit([&](auto pointer) { conf.*pointer = static_cast<T>(*value); }, member);
    return value.has_value();
  };
  const auto show = [member, print](const RpcConf& conf) -> std::optional<std::string> {
    const std::optional<T> value = std::visit([&](auto pointer) { return std::optional<T>(conf.*pointer); }, member);
    std::string text = value ? print(*value) : std::string();
    return text.empty() ? std::nullopt : std::optional(std::move(text));
  };
  return {std::move(expected), assign, show};
}

template <typename Parse, typename T>
auto within(Parse parse, T least, T most) {
  return [=](std::string_view text) {
    const auto value = parse(text);
    return value && *value >= least && *value <= most ? value : std::nullopt;
  };
}

template <typename Accept>
Field text_field(std::string RpcConf::*member, std::string expected, Accept accept) {
  return make_field<std::string>(member, std::move(expected), accept, std::identity());
}

}  // namespace

Field duration(Member<Duration> member, Duration least, Duration most) {
  const auto days = std::chrono::floor<std::chrono::days>(most).count();
  const std::string top = days > 0 ? fmt::format("{}d", days) : print_duration(most);
  return make_field(member, fmt::format("a duration from {} to {}", print_duration(least), top),
                    within(parse_duration, least, most), print_duration);
}

Field integer(Member<int> member, int least, int most, std::string_view unit) {
  return make_field(member,
                    fmt::format("a whole number{}{} from {} to {}", unit.empty() ? "" : " of ", unit, least, most),
                    within(parse_integer, least, most), [](int value) { return std::to_string(value); });
}

Field size(Member<std::size_t> member, std::size_t least, std::size_t most) {
  const auto print = [](std::size_t bytes) { return print_size(static_cast<std::int64_t>(bytes)); };
  return make_field(member, fmt::format("a size from {} to {}", print(least), print(most)),
                    within(parse_size, static_cast<std::int64_t>(least), static_cast<std::int64_t>(most)), print);
}

Field boolean(Member<bool> member) {
  return make_field(member, "true or false", parse_boolean,
                    [](bool value) { return std::string(value ? "true" : "false"); });
}

Field host(std::string RpcConf::*member) {
  return text_field(member, "a host name or an IP address, with no port",
                    [](std::string_view text) -> std::optional<std::string> {
                      try {
                        return trim(text).empty() ? std::string() : canonical_host(trim(text));
                      } catch (const RpcError&) {
                        return std::nullopt;
                      }
                    });
}

Field name(std::string RpcConf::*member) {
  return text_field(member, fmt::format("text of up to {} bytes", max_name_size), [](std::string_view text) {
    return text.size() <= max_name_size ? std::optional(text) : std::nullopt;
  });
}

Field path(std::string RpcConf::*member) {
  return text_field(member, "a path", [](std::string_view text) {
    return text.find('\0') == std::string_view::npos ? std::optional(text) : std::nullopt;
  });
}

Field secret(std::string RpcConf::*member) {
  Field field = text_field(member, "text", [](std::string_view text) { return std::optional(text); });
  field.is_secret = true;
  return field;
}

}  // namespace rpcenv::settings
