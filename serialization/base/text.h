// Text for errors, logs and URLs.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace rpcenv {

constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

/// `text` with control characters spelled out, so that it cannot forge a log line or drive a terminal.
std::string printable(std::string_view text);
/// `printable(text)` in single quotes.
std::string quote(std::string_view text);
/// `text` with a replacement character for whatever is not UTF-8.
std::string as_utf8(std::string_view text);

/// Such as "250ms" or "2.5s".
std::string describe(std::chrono::nanoseconds duration);
std::string hexadecimal(std::uint64_t number);
/// What the system calls this `errno`.
std::string system_reason(int number);

/// Leaves letters, digits, "-._~" and the characters of `keep` as they are.
std::string percent_encode(std::string_view text, std::string_view keep = "");
/// Nothing if a '%' is not followed by two hexadecimal digits.
std::optional<std::string> percent_decode(std::string_view text);

/// Lets a table with string keys be searched by string_view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

}  // namespace rpcenv
