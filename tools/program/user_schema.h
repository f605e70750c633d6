#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <capnp/schema-parser.h>
#include <kj/filesystem.h>

#include <rpcenv/message.h>

namespace program {

/// A schema file of the user's, by which messages are read from JSON and written as JSON. Errors name what is wrong.
class UserSchema {
 public:
  UserSchema(const std::filesystem::path& file, const std::vector<std::string>& import_folders);

  /// `type` is a struct's name, with dots if it is nested.
  rpcenv::AnyMessage from_json(const std::string& type, std::string_view json) const;
  std::string to_json(const rpcenv::AnyMessage& message) const;

 private:
  void add_structs(const capnp::ParsedSchema& scope, const std::string& prefix);

  const std::string name_;
  const kj::Own<kj::Filesystem> disk_ = kj::newDiskFilesystem();
  std::vector<kj::Own<const kj::ReadableDirectory>> owned_folders_;
  std::vector<const kj::ReadableDirectory*> folders_;
  capnp::SchemaParser parser_;
  std::vector<std::pair<std::string, capnp::StructSchema>> structs_;
};

}  // namespace program
