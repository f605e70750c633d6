#include "tests/support/folder.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace test {

namespace fs = std::filesystem;

Folder::Folder() {
  std::string path = fs::temp_directory_path() / "rpcenv-test-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  path_ = path;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string Folder::write(std::string_view name, std::string_view bytes) const {
  const fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string Folder::read(std::string_view name) const { return read_file(path_ / name); }

std::string read_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string patterned_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, [state = std::uint32_t{1}]() mutable {
    return static_cast<char>((state = state * 1664525 + 1013904223) >> 24U);
  });
  return bytes;
}

}  // namespace test
