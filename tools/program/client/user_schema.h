#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <rpcenv/message.h>

#include "client/schema_files.h"

namespace program {

/// A schema file of the user's, by which messages are read from JSON and written as JSON. Errors name what is wrong.
class UserSchema {
 public:
  UserSchema(const std::filesystem::path& file, const std::vector<std::string>& import_folders);

  /// `type` is a struct's name, with dots if it is nested.
  rpcenv::AnyMessage from_json(const std::string& type, std::string_view json) const;
  /// Its struct may also be in a file that this one imports.
  std::string to_json(const rpcenv::AnyMessage& message);

 private:
  using Structs = std::vector<std::pair<std::string, capnp::StructSchema>>;

  Structs load(const std::filesystem::path& file);

  const std::string name_;
  SchemaFiles files_;
  capnp::SchemaParser parser_;
  Structs structs_;
  std::map<std::uint64_t, capnp::StructSchema> answers_;  // The types that `to_json` has found.
};

}  // namespace program
