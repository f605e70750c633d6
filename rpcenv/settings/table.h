// Every key that rpcenv knows.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "rpcenv/settings/setting.h"

namespace rpcenv::settings {

/// Parsing, checking and docs/configuration.md all come from it.
std::span<const Setting> table();

/// Null if `key` is not in the table.
const Setting* find(std::string_view key);

/// What to use instead, if `key` set to `value` asks for security that we cannot give.
std::optional<std::string_view> cannot_honour(std::string_view key, std::string_view value);

/// The nearest key in the table, if `key` is not there, lies among ours, and is not one of Spark's that we pass over.
std::optional<std::string_view> correction(std::string_view key);

}  // namespace rpcenv::settings
