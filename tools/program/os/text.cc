#include "os/text.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include <boost/nowide/utf/convert.hpp>
#include <fmt/format.h>
#include <kj/encoding.h>

namespace program {
namespace {

std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  std::ostringstream text;
  text << std::setprecision(value < 999.5 ? 3 : 0) << (value < 999.5 ? std::defaultfloat : std::fixed) << value << ' '
       << *unit;
  return text.str();
}

std::u32string characters_of(std::string_view text) {
  return boost::nowide::utf::convert_string<char32_t>(text.begin(), text.end());
}

}  // namespace

std::string as_utf8(std::string_view text) {
  return boost::nowide::utf::convert_string<char>(text.begin(), text.end());
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char32_t& c : characters_of(text)) {
    const std::string bytes = boost::nowide::utf::convert_string<char>(&c, &c + 1);
    if (c >= 0x80 && c < 0xa0) {
      shown += kj::str("\\u00", kj::hex(static_cast<unsigned>(c))).cStr();
    } else {
      shown += c < ' ' || c == 0x7f ? kj::encodeCEscape(kj::arrayPtr(bytes.data(), 1)).cStr() : bytes;
    }
  }
  return shown;
}

std::string shortened(std::string_view text) {
  constexpr std::size_t most_shown = 200;
  return std::string(text.substr(0, most_shown)) + (text.size() > most_shown ? "..." : "");
}

std::string count_of(std::size_t count, std::string_view noun) {
  return std::to_string(count) + ' ' + std::string(noun) + (count == 1 ? "" : "s");
}

std::string size_of(std::uint64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string time_of(std::chrono::nanoseconds time) {
  return time.count() == 0 ? "-" : scaled(static_cast<double>(time.count()) / 1000, 1000, {"us", "ms", "s"});
}

std::string span_of(std::chrono::seconds time) {
  const auto seconds = time.count();
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

std::string type_id_of(std::uint64_t id) { return kj::str("0x", kj::hex(id)).cStr(); }

std::string table_of(std::vector<std::vector<std::string>> rows) {
  std::vector<std::size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], characters_of(row[i]).size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      text += row[i] + std::string(widths[i] + 2 - characters_of(row[i]).size(), ' ');
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace program
