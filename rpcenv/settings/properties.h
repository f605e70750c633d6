// Java's properties format, with Spark's references between values.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace rpcenv::settings {

class Properties {
 public:
  struct Entry {
    std::size_t line;
    std::string escaped_value;
  };

  /// What becomes of a reference to a key or variable that is set, and empty.
  enum class Empty : bool { allow, refuse };

  /// Any text is accepted: a fault in a value shows only if that value is asked for.
  explicit Properties(std::string_view text);

  /// Of a key that is given twice, the last.
  const std::map<std::string, Entry>& entries() const { return entries_; }
  /// Unescaped and trimmed, with `${other.key}` and `${env:NAME}` expanded.
  /// Throws `invalid_argument` for a reference that is not set, a bad escape, a cycle, or an expansion past 64 KiB.
  std::string value(const std::string& key, Empty empty = Empty::allow) const;

 private:
  void add(std::string_view line, std::size_t number);
  std::string expand(const std::string& key, Empty empty, std::size_t& steps_left) const;

  std::map<std::string, Entry> entries_;
};

/// A line that `Properties` reads back.
std::string property_line(std::string_view key, std::string_view value);

}  // namespace rpcenv::settings
