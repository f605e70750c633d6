#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <rpcenv/file_server.h>
#include <rpcenv/rpc_address.h>

#include "rpcenv/calls/env_state.h"
#include "serialization/base/mutex.h"

namespace rpcenv::detail {

/// Which path of a URI stands for which file. Any thread may call it.
class ServedFiles final : public FileServer {
 public:
  /// A file, or else the way to one from a directory that it must not leave.
  struct Location {
    std::filesystem::path root;
    std::filesystem::path below = {};
  };

  /// `on_first_use` is called before the first URI is given out.
  ServedFiles(const EnvState& state, std::optional<RpcAddress> address, std::function<void()> on_first_use)
      : state_(state), address_(std::move(address)), on_first_use_(std::move(on_first_use)) {}

  std::string add_file(const std::filesystem::path& file) override { return add_under("files/", file); }
  std::string add_jar(const std::filesystem::path& file) override { return add_under("jars/", file); }
  std::string add_directory(std::string_view base, const std::filesystem::path& directory) override;
  std::string add_directory_if_absent(std::string_view base, const std::filesystem::path& directory) override;
  void remove_file(std::string_view name) override { remove(files_, "files/" + std::string(name)); }
  void remove_jar(std::string_view name) override { remove(files_, "jars/" + std::string(name)); }
  void remove_directory(std::string_view base) override;

  /// `path` is decoded, and has no first slash.
  std::optional<Location> find(std::string_view path) const;

 private:
  using Paths = std::map<std::string, std::filesystem::path, std::less<>>;
  struct Added {
    std::string uri;
    bool is_new;
    std::filesystem::path served;
  };

  Added add(Paths& paths, const std::string& key, const std::filesystem::path& path);
  std::string add_under(const std::string& folder, const std::filesystem::path& file);
  void remove(Paths& paths, const std::string& key);

  const EnvState& state_;
  const std::optional<RpcAddress> address_;
  std::function<void()> on_first_use_;
  mutable Mutex mutex_;
  Paths files_;
  Paths directories_;
};

}  // namespace rpcenv::detail
