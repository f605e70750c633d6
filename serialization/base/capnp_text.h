// Between Cap'n Proto's text, which must end in a NUL, and string_view, which need not.
#pragma once

#include <algorithm>
#include <string_view>

#include <capnp/blob.h>

namespace rpcenv {

inline std::string_view view(capnp::Text::Reader text) { return {text.begin(), text.size()}; }

inline void copy_text(std::string_view text, capnp::Text::Builder field) { std::ranges::copy(text, field.begin()); }

}  // namespace rpcenv
