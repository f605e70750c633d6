#include "rpcenv/files/served_files.h"

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_path(const fs::path& path, std::string_view why) {
  throw RpcError(ErrorCode::invalid_argument, fmt::format("cannot serve {}: {}", quote(path.native()), why));
}

// Without dots or outer slashes.
std::string normal_base(std::string_view base) {
  std::string normal = fs::path(fmt::format("/{}/", base)).lexically_normal().relative_path().native();
  if (!normal.empty()) normal.pop_back();
  return normal;
}

std::string checked_base(std::string_view base, const fs::path& directory) {
  std::string normal = normal_base(base);
  const std::string first = normal.substr(0, normal.find('/'));
  if (first.empty() || first == "files" || first == "jars") {
    refuse_path(directory, fmt::format("the base {} is empty, or lies in /files or /jars", quote(base)));
  }
  return normal;
}

}  // namespace

ServedFiles::Added ServedFiles::add(Paths& paths, const std::string& key, const fs::path& path) {
  state_.check_not_inherited();
  if (!address_) refuse_path(path, "this env is in client mode, so it has no address");
  if (path.empty()) refuse_path(path, "the path is empty");
  const std::lock_guard lock(mutex_);
  if (on_first_use_) on_first_use_();
  on_first_use_ = nullptr;
  const auto [entry, is_new] = paths.try_emplace(key, fs::absolute(path));
  return {fmt::format("{}/{}", address_->to_spark_url(), percent_encode(key, "/")), is_new, entry->second};
}

std::string ServedFiles::add_under(const std::string& folder, const fs::path& file) {
  if (!file.has_filename()) refuse_path(file, "it does not end in a file's name");
  const Added added = add(files_, folder + file.filename().native(), file);
  std::error_code ignored;
  if (!added.is_new &&
      fs::weakly_canonical(added.served, ignored) != fs::weakly_canonical(fs::absolute(file), ignored)) {
    refuse_path(file, fmt::format("{} is already served under that name", quote(added.served.native())));
  }
  return added.uri;
}

std::string ServedFiles::add_directory(std::string_view base, const fs::path& directory) {
  const Added added = add(directories_, checked_base(base, directory), directory);
  if (!added.is_new)
    refuse_path(directory, fmt::format("{} is already served under {}", quote(added.served.native()), quote(base)));
  return added.uri;
}

std::string ServedFiles::add_directory_if_absent(std::string_view base, const fs::path& directory) {
  return add(directories_, checked_base(base, directory), directory).uri;
}

void ServedFiles::remove_directory(std::string_view base) { remove(directories_, normal_base(base)); }

void ServedFiles::remove(Paths& paths, const std::string& key) {
  state_.check_not_inherited();
  const std::lock_guard lock(mutex_);
  paths.erase(key);
}

std::optional<ServedFiles::Location> ServedFiles::find(std::string_view path) const {
  const std::lock_guard lock(mutex_);
  if (const auto file = files_.find(path); file != files_.end()) return Location{file->second};
  // The longest base wins.
  for (std::size_t slash = path.rfind('/'); slash != std::string_view::npos && slash > 0;
       slash = path.rfind('/', slash - 1)) {
    const auto directory = directories_.find(path.substr(0, slash));
    if (directory != directories_.end() && slash + 1 < path.size())
      return Location{directory->second, path.substr(slash + 1)};
  }
  return std::nullopt;
}

}  // namespace rpcenv::detail
