// The rules for host names and endpoint names.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rpcenv {

inline constexpr std::size_t max_name_size = 255;

/// The one spelling of `host`. Throws `invalid_argument` if it cannot be a host.
std::string canonical_host(std::string_view host);

/// These take a canonical host.
bool is_numeric_host(const std::string& host);
bool is_wildcard_host(std::string_view host);
bool is_loopback_host(const std::string& host);

/// Throws `invalid_argument`, naming the fault, unless `name` can be an endpoint's.
void check_endpoint_name(std::string_view name);

}  // namespace rpcenv
