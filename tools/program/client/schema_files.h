#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <capnp/schema-parser.h>

namespace program {

/// Finds schema files as `capnp compile` does: beside the importing file, in the given folders, and then in the
/// standard ones. Cap'n Proto's own schemas and rpcenv's are built in, for a machine that has none installed.
/// A file is the same however it is reached. It must outlive the parser that reads its files.
class SchemaFiles {
 public:
  explicit SchemaFiles(const std::vector<std::string>& import_folders);

  kj::Own<capnp::SchemaFile> open(const std::filesystem::path& file);
  /// The schemas on disk that have been opened or imported so far.
  const std::set<std::filesystem::path>& opened() const { return opened_; }

 private:
  class File;

  kj::Maybe<kj::Own<capnp::SchemaFile>> import(const std::filesystem::path& importer, std::string_view name);

  const std::vector<std::filesystem::path> folders_;
  std::set<std::filesystem::path> opened_;
};

}  // namespace program
