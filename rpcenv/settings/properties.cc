#include "rpcenv/settings/properties.h"

#include <charconv>
#include <cstdlib>
#include <optional>

#include <kj/encoding.h>

#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/values.h"
#include "serialization/base/text.h"

namespace rpcenv::settings {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view blanks = " \t\f";
constexpr std::string_view escape_letters = "tnrf";
constexpr std::string_view escaped_characters = "\t\n\r\f";
constexpr std::size_t max_references = 100;
constexpr std::size_t max_value_size = std::size_t{64} << 10U;

std::string_view skip_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(blanks), text.size()));
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

bool is_continued(std::string_view line) { return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1; }

std::optional<std::string> unescape(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    // In a row, since two may make one character.
    std::u16string units;
    for (; text.starts_with("\\u"); text.remove_prefix(6)) {
      std::uint16_t unit = 0;
      if (text.size() < 6 || std::from_chars(&text[2], text.data() + 6, unit, 16).ptr != text.data() + 6)
        return std::nullopt;
      units += static_cast<char16_t>(unit);
    }
    if (!units.empty()) {
      const auto decoded = kj::decodeUtf16({units.data(), units.size()});
      plain.append(decoded.begin(), decoded.size());
      continue;
    }
    const bool is_escape = text.size() > 1 && text[0] == '\\';
    const char c = text[is_escape ? 1 : 0];
    const std::size_t letter = is_escape ? escape_letters.find(c) : std::string_view::npos;
    plain += letter == std::string_view::npos ? c : escaped_characters[letter];
    text.remove_prefix(is_escape ? 2 : 1);
  }
  return plain;
}

[[noreturn]] void refuse_text(const std::string& why) { throw RpcError(ErrorCode::invalid_argument, why); }

}  // namespace

Properties::Properties(std::string_view text) {
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view part = skip_blanks(take_line(text));
    if (part.empty() || part.front() == '#' || part.front() == '!') continue;
    const std::size_t first_line = number;
    std::string line;
    for (; is_continued(part); ++number) {
      line += part.substr(0, part.size() - 1);
      part = skip_blanks(take_line(text));
    }
    add(line += part, first_line);
  }
}

void Properties::add(std::string_view line, std::size_t number) {
  std::size_t end = 0;
  while (end < line.size() && std::string_view("=: \t\f").find(line[end]) == std::string_view::npos)
    end += line[end] == '\\' ? 2 : 1;
  const std::string_view key = line.substr(0, end);
  std::string_view value = skip_blanks(line.substr(key.size()));
  if (value.starts_with('=') || value.starts_with(':')) value.remove_prefix(1);
  entries_.insert_or_assign(unescape(key).value_or(std::string(key)), Entry{number, std::string(value)});
}

std::string Properties::value(const std::string& key, Empty empty) const {
  std::size_t steps_left = max_references;
  return expand(key, empty, steps_left);
}

std::string Properties::expand(const std::string& key, Empty empty, std::size_t& steps_left) const {
  const auto plain = unescape(entries_.at(key).escaped_value);
  if (!plain) refuse_text("\\u must be followed by four hexadecimal digits; write a backslash as \\\\");
  std::string expanded;
  std::string_view rest = trim(*plain);
  for (std::size_t open = rest.find("${"); open != std::string_view::npos; open = rest.find("${")) {
    const std::size_t close = rest.find('}', open);
    if (close == std::string_view::npos) break;
    if (steps_left-- == 0)
      refuse_text(fmt::format("its ${{...}} references go round in a circle, or number over {}", max_references));
    const std::string name(rest.substr(open + 2, close - open - 2));
    const char* variable = name.starts_with("env:") ? std::getenv(&name[4]) : nullptr;  // NOLINT(concurrency-mt-unsafe)
    expanded += rest.substr(0, open);
    const std::string_view reference = rest.substr(open, close + 1 - open);
    std::optional<std::string> value = variable == nullptr ? std::nullopt : std::optional<std::string>(variable);
    if (entries_.contains(name)) value = expand(name, empty, steps_left);
    if (!value) refuse_text(fmt::format("{} is not set", printable(reference)));
    if (value->empty() && empty == Empty::refuse) refuse_text(fmt::format("{} is empty", printable(reference)));
    expanded += *value;
    rest.remove_prefix(close + 1);
  }
  if (expanded.size() + rest.size() > max_value_size)
    refuse_text(fmt::format("the value has over {} bytes", max_value_size));
  return expanded += rest;
}

std::string property_line(std::string_view key, std::string_view value) {
  std::string line = fmt::format("{}=", key);
  for (const char c : value) {
    const std::size_t letter = escaped_characters.find(c);
    if (c == '\\' || letter != std::string_view::npos) line += '\\';
    line += letter == std::string_view::npos ? c : escape_letters[letter];
  }
  return line += '\n';
}

}  // namespace rpcenv::settings
