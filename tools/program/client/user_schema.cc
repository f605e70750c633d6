#include "client/user_schema.h"

#include <algorithm>

#include <rpcenv/message_builder.h>

#include "client/json.h"
#include "common/settings.h"
#include "os/text.h"

namespace program {
namespace {

void add_structs(const capnp::ParsedSchema& scope, const std::string& prefix, auto& structs) {
  for (const auto nested : scope.getProto().getNestedNodes()) {
    const capnp::ParsedSchema schema = scope.getNested(nested.getName());
    const std::string name = prefix + nested.getName().cStr();
    if (schema.getProto().isStruct()) structs.emplace_back(name, schema.asStruct());
    add_structs(schema, name + '.', structs);
  }
}

}  // namespace

UserSchema::UserSchema(const std::filesystem::path& file, const std::vector<std::string>& import_folders)
    : name_(file), files_(import_folders), structs_(load(file)) {}

UserSchema::Structs UserSchema::load(const std::filesystem::path& file) try {
  Structs structs;
  add_structs(parser_.parseFile(files_.open(file)), "", structs);
  return structs;
} catch (const kj::Exception& error) {
  throw std::runtime_error("cannot load " + name_ + ": " + error.getFile() + ':' + std::to_string(error.getLine()) +
                           ": " + error.getDescription().cStr());
}

rpcenv::AnyMessage UserSchema::from_json(const std::string& type, std::string_view json) const {
  const auto found = std::ranges::find(structs_, type, [](const auto& entry) { return entry.first; });
  if (found == structs_.end()) {
    std::string names;
    for (const auto& [name, schema] : structs_) names += (names.empty() ? "" : ", ") + name;
    throw UsageError(name_ + " has no struct '" + type + "'; it has " + (names.empty() ? "none" : names));
  }
  rpcenv::AnyMessageBuilder message;
  try {
    read_json(json, message.capnp_builder().initRoot<capnp::DynamicStruct>(found->second));
  } catch (const std::invalid_argument& error) {
    throw UsageError("the JSON is no " + type + ": " + error.what());
  }
  return message.finish(found->second.getProto().getId());
}

std::string UserSchema::to_json(const rpcenv::AnyMessage& message) {
  if (const auto known = answers_.find(message.type_id()); known != answers_.end())
    return write_json(message.root().as<capnp::DynamicStruct>(known->second));
  Structs candidates = structs_;
  candidates.emplace_back("Bytes", capnp::Schema::from<rpcenv::Bytes>());
  std::set<std::filesystem::path> imports = files_.opened();
  for (;; candidates = load(imports.extract(imports.begin()).value())) {
    for (const auto& [name, schema] : candidates) {
      if (schema.getProto().getId() == message.type_id())
        return write_json(
            message.root().as<capnp::DynamicStruct>(answers_.emplace(message.type_id(), schema).first->second));
    }
    if (!imports.empty()) continue;
    throw std::runtime_error("the ask was answered with type @" + type_id_of(message.type_id()) + ", which " + name_ +
                             " lacks; name its file with --reply-schema");
  }
}

}  // namespace program
