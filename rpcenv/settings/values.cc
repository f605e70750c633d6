#include "rpcenv/settings/values.h"

#include <charconv>
#include <initializer_list>

#include <boost/algorithm/string/predicate.hpp>

namespace rpcenv::settings {
namespace {

struct Unit {
  std::string_view suffix;
  std::int64_t factor;
};

bool same_letters(std::string_view a, std::string_view b) { return boost::iequals(a, b, std::locale::classic()); }

std::optional<std::int64_t> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  text = trim(text);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  for (const auto& [suffix, factor] : units) {
    if (same_letters(text.substr(end - text.data()), suffix) && !__builtin_mul_overflow(number, factor, &number))
      return number;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr std::int64_t s = 1'000'000'000;
  const auto count = parse_quantity(text, {{"", s},
                                           {"us", 1000},
                                           {"ms", 1'000'000},
                                           {"s", s},
                                           {"m", 60 * s},
                                           {"min", 60 * s},
                                           {"h", 3600 * s},
                                           {"d", 86400 * s}});
  return count ? std::optional(Duration(*count)) : std::nullopt;
}

std::string print_duration(Duration duration) {
  const auto micros = std::chrono::ceil<std::chrono::microseconds>(duration).count();
  return micros % 1000 == 0 ? std::to_string(micros / 1000) + "ms" : std::to_string(micros) + "us";
}

std::optional<std::int64_t> parse_size(std::string_view text) {
  constexpr std::int64_t k = 1024;
  constexpr std::int64_t m = k * k;
  constexpr std::int64_t g = k * m;
  return parse_quantity(text, {{"", 1},
                               {"b", 1},
                               {"k", k},
                               {"kb", k},
                               {"m", m},
                               {"mb", m},
                               {"g", g},
                               {"gb", g},
                               {"t", k * g},
                               {"tb", k * g},
                               {"p", m * g},
                               {"pb", m * g}});
}

std::string print_size(std::int64_t bytes) {
  std::string_view suffixes = "bkmgtp";
  for (; bytes != 0 && bytes % 1024 == 0 && suffixes.size() > 1; bytes /= 1024) suffixes.remove_prefix(1);
  return std::to_string(bytes) + suffixes.front();
}

std::optional<std::int64_t> parse_integer(std::string_view text) { return parse_quantity(text, {{"", 1}}); }

std::optional<bool> parse_boolean(std::string_view text) {
  if (same_letters(trim(text), "true")) return true;
  return same_letters(trim(text), "false") ? std::optional(false) : std::nullopt;
}

std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return static_cast<unsigned char>(c) <= ' '; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace rpcenv::settings
