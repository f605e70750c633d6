// Text for people to read.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace program {

/// `text` with a replacement character for whatever is not UTF-8.
std::string as_utf8(std::string_view text);
/// `text` as UTF-8, with control characters spelled out, so that it cannot drive a terminal.
std::string printable(std::string_view text);

/// The start of `text`, if that is long.
std::string shortened(std::string_view text);

/// Such as "1 task" or "2 tasks".
std::string count_of(std::size_t count, std::string_view noun);
/// Such as "1.5 MiB".
std::string size_of(std::uint64_t bytes);
/// Such as "250 us", or "-" for zero.
std::string time_of(std::chrono::nanoseconds time);
/// Such as "45s", "3m05s" or "2h10m".
std::string span_of(std::chrono::seconds time);
/// Such as "0x9d42c8e07f1b35a6".
std::string type_id_of(std::uint64_t id);

/// Printable lines, with the cells of each column below one another.
std::string table_of(std::vector<std::vector<std::string>> rows);

}  // namespace program
