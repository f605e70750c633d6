// Between JSON and messages whose schema is known only at run time. Cap'n Proto's codec maps the values. It does not
// parse the text, since it misreads escapes and rounds large numbers.
#pragma once

#include <string>
#include <string_view>

#include <capnp/dynamic.h>

namespace program {

/// Throws `std::invalid_argument` with the cause if `json` is not JSON, or does not fit the struct.
void read_json(std::string_view json, capnp::DynamicStruct::Builder message);

/// An AnyPointer is written by its layout: a struct as its "data" and "pointers", and a list of numbers as its bytes.
std::string write_json(capnp::DynamicStruct::Reader message);

/// `text` as a JSON string.
std::string json_string(std::string_view text);

}  // namespace program
