#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace test {

/// A temporary folder, removed with this object.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;
  /// Empty if there is no such file.
  std::string read(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// The same bytes each time, with no short period.
std::string patterned_bytes(std::size_t size);

}  // namespace test
