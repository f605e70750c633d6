#include "serialization/base/text.h"

#include <charconv>
#include <locale>
#include <system_error>

#include <boost/nowide/utf/convert.hpp>

namespace rpcenv {
namespace {

void append_hex(std::string& out, char c) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  const auto byte = static_cast<unsigned char>(c);
  out += digits[byte >> 4U];
  out += digits[byte & 15U];
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (is_control(c)) {
      out += "\\x";
      append_hex(out, c);
    } else {
      out += c;
    }
  }
  return out;
}

std::string quote(std::string_view text) { return fmt::format("'{}'", printable(text)); }

std::string as_utf8(std::string_view text) {
  return boost::nowide::utf::convert_string<char>(text.begin(), text.end());
}

std::string describe(std::chrono::nanoseconds duration) {
  const double millis = std::chrono::duration<double, std::milli>(duration).count();
  if (millis < 1000) return fmt::format("{:.4g}ms", millis);
  return fmt::format("{:.{}g}s", millis / 1000, millis < 1e6 ? 4 : 10);
}

std::string hexadecimal(std::uint64_t number) { return fmt::format("{:016x}", number); }

std::string system_reason(int number) { return std::generic_category().message(number); }

std::string percent_encode(std::string_view text, std::string_view keep) {
  std::string out;
  for (const char c : text) {
    if (std::isalnum(c, std::locale::classic()) || std::string_view("-._~").find(c) != std::string_view::npos ||
        keep.find(c) != std::string_view::npos) {
      out += c;
    } else {
      out += '%';
      append_hex(out, c);
    }
  }
  return out;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      if (digits.size() < 2 || std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) return {};
      i += 2;
    }
    out += static_cast<char>(byte);
  }
  return out;
}

}  // namespace rpcenv
