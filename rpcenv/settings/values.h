// How the value of a setting is spelled. Each parser gives nothing for text that it cannot read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dispatcher/runtime/clock.h"

namespace rpcenv::settings {

inline constexpr std::string_view duration_units = "us, ms, s, m, min, h or d";

/// A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);
/// In milliseconds, or microseconds if those are not whole.
std::string print_duration(Duration duration);

/// A bare number is bytes. The suffixes are powers of 1024.
std::optional<std::int64_t> parse_size(std::string_view text);
std::string print_size(std::int64_t bytes);

std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<bool> parse_boolean(std::string_view text);

/// Without spaces and control characters at either end.
std::string_view trim(std::string_view text);

}  // namespace rpcenv::settings
