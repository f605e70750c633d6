#include "serialization/frames/header_codec.h"

#include <rpcenv/message_builder.h>
#include <rpcenv/rpc_error.h>

#include "serialization/base/capnp_text.h"
#include "serialization/base/names.h"
#include "serialization/base/text.h"
#include "serialization/frames/frame.capnp.h"
#include "serialization/message/body_reader.h"

namespace rpcenv {
namespace {

constexpr std::size_t header_overhead = 32;

bool is_header_name(std::string_view name) {
  return !name.empty() && name.size() <= max_name_size &&
         std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

std::size_t size_of_headers(const Headers& headers) {
  std::size_t size = 0;
  for (const auto& [name, value] : headers) size += name.size() + value.size() + header_overhead;
  return size;
}

BodyPtr encode_headers(const Headers& headers, std::uint64_t pin) {
  if (headers.empty() && pin == 0) return nullptr;
  for (const auto& [name, value] : headers) {
    if (!is_header_name(name)) {
      throw RpcError(ErrorCode::invalid_argument,
                     fmt::format("a header's name has 1 to {} bytes of printable ASCII and no space, unlike {}",
                                 max_name_size, quote(name.substr(0, max_name_size + 1))));
    }
  }
  if (const std::size_t size = size_of_headers(headers); size > max_headers_size) {
    const auto largest = std::ranges::max_element(headers, {}, [](const auto& header) { return header.second.size(); });
    throw RpcError(ErrorCode::too_large,
                   fmt::format("its headers have {} bytes, and the limit is {} (rpcenv::max_headers_size); the "
                               "largest is {}",
                               size, max_headers_size, quote(largest->first)));
  }
  return make_message<wire::Headers>([&](wire::Headers::Builder message) {
           message.setRegistration(pin);
           auto entries = message.initEntries(headers.size());
           for (unsigned i = 0; const auto& [name, value] : headers) {
             entries[i].setName(name);
             entries[i++].setValue(kj::arrayPtr(value.data(), value.size()).asBytes());
           }
         })
      .body();
}

Headers decode_headers(const Body& encoded) {
  Headers headers;
  std::size_t size = 0;
  for (const auto entry : root_of(encoded).as<wire::Headers>().getEntries()) {
    const std::string_view name = view(entry.getName());
    const auto value = entry.getValue().asChars();
    size += name.size() + value.size() + header_overhead;
    if (!is_header_name(name) || size > max_headers_size)
      throw RpcError(ErrorCode::bad_message, "its headers have a bad name, or too many bytes");
    headers.try_emplace(std::string(name), value.begin(), value.size());
  }
  return headers;
}

std::uint64_t decode_pin(const Body& encoded) { return root_of(encoded).as<wire::Headers>().getRegistration(); }

}  // namespace rpcenv
