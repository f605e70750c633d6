#include "user_schema.h"

#include <algorithm>

#include <capnp/compat/json.h>
#include <capnp/dynamic.h>

#include <rpcenv/message_builder.h>

#include "imports.capnp.h"
#include "settings.h"
#include "text.h"

namespace program {
namespace {

namespace fs = std::filesystem;

kj::Own<const kj::ReadableDirectory> built_in_imports() {
  auto folder = kj::newInMemoryDirectory(kj::nullClock());
  for (const auto& [path, text] :
       {std::pair("rpcenv/rpc.capnp", imports::RPC.get()), std::pair("capnp/c++.capnp", imports::CXX.get()),
        std::pair("capnp/compat/json.capnp", imports::JSON.get())}) {
    folder->openFile(kj::Path::parse(path), kj::WriteMode::CREATE | kj::WriteMode::CREATE_PARENT)->writeAll(text);
  }
  return folder;
}

kj::Path path_from_root(const fs::path& path) { return kj::Path::parse(fs::canonical(path).relative_path().c_str()); }

}  // namespace

UserSchema::UserSchema(const fs::path& file, const std::vector<std::string>& import_folders) : name_(file) {
  for (const std::string& folder : import_folders)
    owned_folders_.push_back(disk_->getRoot().openSubdir(path_from_root(folder)));
  owned_folders_.push_back(built_in_imports());
  for (const auto& folder : owned_folders_) folders_.push_back(folder);
  try {
    add_structs(parser_.parseFromDirectory(disk_->getRoot(), path_from_root(file), {folders_.data(), folders_.size()}),
                "");
  } catch (const kj::Exception& error) {
    throw std::runtime_error("cannot load " + name_ + ": " + fs::path(error.getFile()).filename().native() + ':' +
                             std::to_string(error.getLine() + 1) + ": " + error.getDescription().cStr());
  }
}

void UserSchema::add_structs(const capnp::ParsedSchema& scope, const std::string& prefix) {
  for (const capnp::ParsedSchema& nested : scope.getAllNested()) {
    const std::string name = prefix + nested.getShortDisplayName().cStr();
    if (nested.getProto().isStruct()) structs_.emplace_back(name, nested.asStruct());
    add_structs(nested, name + '.');
  }
}

rpcenv::AnyMessage UserSchema::from_json(const std::string& type, std::string_view json) const {
  const auto found = std::ranges::find(structs_, type, [](const auto& entry) { return entry.first; });
  if (found == structs_.end()) {
    std::string names;
    for (const auto& [name, schema] : structs_) names += (names.empty() ? "" : ", ") + name;
    throw UsageError(name_ + " has no struct '" + type + "'; it has " + (names.empty() ? "none" : names));
  }
  const capnp::StructSchema schema = found->second;
  capnp::JsonCodec codec;
  codec.handleByAnnotation(schema);
  codec.setRejectUnknownFields(true);
  rpcenv::AnyMessageBuilder message;
  try {
    codec.decode({json.data(), json.size()}, message.capnp_builder().initRoot<capnp::DynamicStruct>(schema));
  } catch (const kj::Exception& error) {
    throw UsageError("the JSON is no " + type + ": " + error.getDescription().cStr());
  }
  return message.finish(schema.getProto().getId());
}

std::string UserSchema::to_json(const rpcenv::AnyMessage& message) const {
  const auto found =
      std::ranges::find(structs_, message.type_id(), [](const auto& entry) { return entry.second.getProto().getId(); });
  if (found == structs_.end() && !message.is<rpcenv::Bytes>()) {
    throw std::runtime_error("the ask was answered with type @" + type_id_of(message.type_id()) + ", which " + name_ +
                             " lacks; name its file with --reply-schema");
  }
  const capnp::StructSchema schema = found == structs_.end() ? capnp::Schema::from<rpcenv::Bytes>() : found->second;
  capnp::JsonCodec codec;
  codec.handleByAnnotation(schema);
  return codec.encode(message.root().as<capnp::DynamicStruct>(schema), schema).cStr();
}

}  // namespace program
