#include "client/schema_files.h"

#include <fstream>
#include <map>
#include <optional>

#include "client/imports.capnp.h"
#include "os/system.h"

namespace program {
namespace {

namespace fs = std::filesystem;

// Their paths are relative, and those on disk are absolute.
std::optional<kj::StringPtr> built_in(const fs::path& path) {
  static const std::map<fs::path, kj::StringPtr> texts = {
      {"rpcenv/rpc.capnp", imports::RPC.get()},         {"capnp/c++.capnp", imports::CXX.get()},
      {"capnp/compat/json.capnp", imports::JSON.get()}, {"capnp/persistent.capnp", imports::PERSISTENT.get()},
      {"capnp/schema.capnp", imports::SCHEMA.get()},    {"capnp/stream.capnp", imports::STREAM.get()}};
  const auto found = texts.find(path);
  return found == texts.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

class SchemaFiles::File final : public capnp::SchemaFile {
 public:
  File(SchemaFiles& files, fs::path path)
      : files_(files), path_(std::move(path)), identity_(path_.is_absolute() ? fs::canonical(path_) : path_) {}

  kj::StringPtr getDisplayName() const override { return path_.c_str(); }

  kj::Array<const char> readContent() const override {
    if (const auto text = built_in(path_)) return kj::heapArray(text->asArray());
    std::ifstream file(path_);
    if (!file) throw_errno("read " + path_.native());
    const std::string text(std::istreambuf_iterator<char>(file), {});
    return kj::heapArray(text.data(), text.size());
  }

  kj::Maybe<kj::Own<SchemaFile>> import(kj::StringPtr name) const override { return files_.import(path_, name.cStr()); }

  bool operator==(const SchemaFile& other) const override {
    return identity_ == static_cast<const File&>(other).identity_;
  }
  bool operator!=(const SchemaFile& other) const override { return !(*this == other); }
  std::size_t hashCode() const override { return fs::hash_value(identity_); }

  void reportError(SourcePos start, SourcePos /*end*/, kj::StringPtr message) const override {
    kj::throwRecoverableException({kj::Exception::Type::FAILED, kj::heapString(path_.filename().c_str()),
                                   static_cast<int>(start.line + 1), kj::heapString(message)});
  }

 private:
  SchemaFiles& files_;
  const fs::path path_;
  const fs::path identity_;
};

SchemaFiles::SchemaFiles(const std::vector<std::string>& import_folders)
    : folders_(import_folders.begin(), import_folders.end()) {}

kj::Own<capnp::SchemaFile> SchemaFiles::open(const fs::path& file) {
  const fs::path path = fs::absolute(file);
  if (path.extension() == ".capnp") opened_.insert(fs::canonical(path));
  return kj::heap<File>(*this, path);
}

kj::Maybe<kj::Own<capnp::SchemaFile>> SchemaFiles::import(const fs::path& importer, std::string_view name) {
  const fs::path wanted =
      (name.starts_with('/') ? fs::path(name).relative_path() : importer.parent_path() / name).lexically_normal();
  std::vector<fs::path> folders = wanted.is_absolute() ? std::vector<fs::path>{"/"} : folders_;
  if (wanted.is_relative()) folders.insert(folders.end(), {"/usr/local/include", "/usr/include"});
  for (const fs::path& folder : folders) {
    if (fs::is_regular_file(folder / wanted)) return open(folder / wanted);
  }
  if (!built_in(wanted)) return nullptr;
  return kj::Own<capnp::SchemaFile>(kj::heap<File>(*this, wanted));
}

}  // namespace program
