#include "client/json.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include <boost/json/src.hpp>
#include <capnp/compat/json.h>
#include <capnp/message.h>
#include <fmt/core.h>

#include "os/text.h"

namespace program {
namespace {

namespace json = boost::json;

// From here a double cannot hold every whole number.
constexpr long double inexact_from = 0x1p53L;
constexpr std::size_t max_depth = 1024;

/// Builds a value as Boost.JSON's own parser would, but reads each number exactly from its text. A large whole one
/// becomes a string, which is how Cap'n Proto's JSON spells 64-bit numbers.
struct ExactValue {
  using Error = json::error_code;
  using Text = json::string_view;
  static constexpr std::size_t max_object_size = json::object::max_size();
  static constexpr std::size_t max_array_size = json::array::max_size();
  static constexpr std::size_t max_key_size = json::string::max_size();
  static constexpr std::size_t max_string_size = json::string::max_size();

  bool on_document_begin(Error& /*error*/) { return stack.reset(), true; }
  bool on_document_end(Error& /*error*/) { return true; }
  bool on_object_begin(Error& /*error*/) { return true; }
  bool on_object_end(std::size_t size, Error& /*error*/) { return stack.push_object(size), true; }
  bool on_array_begin(Error& /*error*/) { return true; }
  bool on_array_end(std::size_t size, Error& /*error*/) { return stack.push_array(size), true; }
  bool on_key_part(Text part, std::size_t /*size*/, Error& /*error*/) { return stack.push_chars(part), true; }
  bool on_key(Text rest, std::size_t /*size*/, Error& /*error*/) { return stack.push_key(rest), true; }
  bool on_string_part(Text part, std::size_t /*size*/, Error& /*error*/) { return stack.push_chars(part), true; }
  bool on_string(Text rest, std::size_t /*size*/, Error& /*error*/) { return stack.push_string(rest), true; }
  bool on_number_part(Text part, Error& /*error*/) { return number.append(part.data(), part.size()), true; }
  bool on_int64(std::int64_t /*value*/, Text rest, Error& /*error*/) { return on_number(rest); }
  bool on_uint64(std::uint64_t /*value*/, Text rest, Error& /*error*/) { return on_number(rest); }
  bool on_double(double /*value*/, Text rest, Error& /*error*/) { return on_number(rest); }
  bool on_bool(bool value, Error& /*error*/) { return stack.push_bool(value), true; }
  bool on_null(Error& /*error*/) { return stack.push_null(), true; }
  bool on_comment_part(Text /*part*/, Error& /*error*/) { return true; }
  bool on_comment(Text /*rest*/, Error& /*error*/) { return true; }

  bool on_number(Text rest) {
    const std::string text = std::exchange(number, {}).append(rest.data(), rest.size());
    const long double value = std::strtold(text.c_str(), nullptr);  // It has 64 bits or more.
    if (std::abs(value) < inexact_from || std::abs(value) > 0x1p65L) {
      stack.push_double(std::strtod(text.c_str(), nullptr));
    } else {
      stack.push_string(value == std::trunc(value) ? fmt::format("{:.0f}", value) : text);
    }
    return true;
  }

  json::value_stack stack;
  std::string number;
};

json::value parse(std::string_view text) {
  json::parse_options options;
  options.max_depth = max_depth;
  options.allow_invalid_utf8 = true;
  json::basic_parser<ExactValue> parser(options);
  json::error_code error;
  const std::size_t read = parser.write_some(false, text.data(), text.size(), error);
  if (!error && read == text.size()) return parser.handler().stack.release();
  throw std::invalid_argument(
      fmt::format("{} at byte {}", error ? error.message() : "there is more after it", read + 1));
}

void copy(const json::value& value, capnp::JsonValue::Builder out) {
  const auto fill = [](json::string_view text, capnp::Text::Builder field) { std::ranges::copy(text, field.begin()); };
  if (const auto* object = value.if_object()) {
    auto fields = out.initObject(static_cast<unsigned>(object->size()));
    for (unsigned i = 0; const auto& [name, member] : *object) {
      fill(name, fields[i].initName(static_cast<unsigned>(name.size())));
      copy(member, fields[i++].initValue());
    }
  } else if (const auto* array = value.if_array()) {
    auto items = out.initArray(static_cast<unsigned>(array->size()));
    for (unsigned i = 0; i < items.size(); ++i) copy((*array)[i], items[i]);
  } else if (const auto* text = value.if_string()) {
    fill(*text, out.initString(static_cast<unsigned>(text->size())));
  } else if (value.is_double()) {
    out.setNumber(value.get_double());
  } else {
    value.is_bool() ? out.setBoolean(value.get_bool()) : out.setNull();
  }
}

void write_bytes(kj::ArrayPtr<const kj::byte> bytes, capnp::JsonValue::Builder out) {
  auto numbers = out.initArray(static_cast<unsigned>(bytes.size()));
  for (unsigned i = 0; i < numbers.size(); ++i) numbers[i].setNumber(bytes[i]);
}

void write_layout(capnp::AnyPointer::Reader pointer, capnp::JsonValue::Builder out);

void write_layout(capnp::AnyStruct::Reader value, capnp::JsonValue::Builder out) {
  auto fields = out.initObject(2);
  fields[0].setName("data");
  write_bytes(value.getDataSection(), fields[0].initValue());
  fields[1].setName("pointers");
  auto pointers = fields[1].initValue().initArray(value.getPointerSection().size());
  for (unsigned i = 0; i < pointers.size(); ++i) write_layout(value.getPointerSection()[i], pointers[i]);
}

void write_layout(capnp::AnyPointer::Reader pointer, capnp::JsonValue::Builder out) {
  if (pointer.isStruct()) return write_layout(pointer.getAs<capnp::AnyStruct>(), out);
  if (!pointer.isList()) return out.setNull();
  auto list = pointer.getAs<capnp::AnyList>();
  if (list.getElementSize() < capnp::ElementSize::POINTER) return write_bytes(list.getRawBytes(), out);
  const auto structs = list.as<capnp::List<capnp::AnyStruct>>();
  auto items = out.initArray(structs.size());
  for (unsigned i = 0; i < items.size(); ++i) write_layout(structs[i], items[i]);
}

/// For the types that the codec refuses: AnyPointer, and interfaces, which are always null in a message.
class Opaque final : public capnp::JsonCodec::Handler<capnp::DynamicValue> {
 public:
  /// Takes on each such type that occurs in `value`. Every parameter of a generic struct is a type of its own.
  void join(capnp::JsonCodec& codec, capnp::Type type, const capnp::DynamicValue::Reader& value) {
    if (type.isStruct()) {
      const auto fields = value.as<capnp::DynamicStruct>();
      for (const auto field : type.asStruct().getFields()) {
        if (fields.has(field)) join(codec, field.getType(), fields.get(field));
      }
    } else if (type.isList() && type.asList().getElementType().which() >= capnp::schema::Type::LIST) {
      for (const auto item : value.as<capnp::DynamicList>()) join(codec, type.asList().getElementType(), item);
    } else if ((type.isAnyPointer() || type.isInterface()) && std::ranges::find(types_, type) == types_.end()) {
      codec.addTypeHandler(types_.emplace_back(type), *this);
    }
  }

  void encode(const capnp::JsonCodec& /*codec*/, capnp::DynamicValue::Reader value,
              capnp::JsonValue::Builder out) const override {
    value.getType() == capnp::DynamicValue::ANY_POINTER ? write_layout(value.as<capnp::AnyPointer>(), out)
                                                        : out.setNull();
  }
  capnp::Orphan<capnp::DynamicValue> decode(const capnp::JsonCodec& /*codec*/, capnp::JsonValue::Reader /*value*/,
                                            capnp::Orphanage /*orphanage*/) const override {
    return {};
  }

 private:
  std::vector<capnp::Type> types_;
};

}  // namespace

void read_json(std::string_view json, capnp::DynamicStruct::Builder message) try {
  capnp::MallocMessageBuilder value;
  copy(parse(json), value.initRoot<capnp::JsonValue>());
  capnp::JsonCodec codec;
  codec.handleByAnnotation(message.getSchema());
  codec.setRejectUnknownFields(true);
  codec.decode(value.getRoot<capnp::JsonValue>().asReader(), message);
} catch (const kj::Exception& error) {
  throw std::invalid_argument(error.getDescription().cStr());
}

std::string write_json(capnp::DynamicStruct::Reader message) {
  Opaque opaque;
  capnp::JsonCodec codec;
  codec.handleByAnnotation(message.getSchema());
  opaque.join(codec, message.getSchema(), message);
  return codec.encode(message, message.getSchema()).cStr();
}

std::string json_string(std::string_view text) { return json::serialize(json::value(as_utf8(text))); }

}  // namespace program
