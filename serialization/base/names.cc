#include "serialization/base/names.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <locale>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"

namespace rpcenv {
namespace {

[[noreturn]] void refuse_host(std::string_view host, std::string_view why) {
  throw RpcError(ErrorCode::invalid_argument,
                 fmt::format("{} is not a host: {}", quote(host.substr(0, max_name_size)), why));
}

void check_host_characters(std::string_view host, std::string_view part) {
  for (const char c : part) {
    if (!std::isalnum(c, std::locale::classic()) && c != '-' && c != '_' && c != '.') {
      refuse_host(host, fmt::format("it contains {}", quote({&c, 1})));
    }
  }
}

std::string print_ip(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(family, address, text.data(), text.size());
}

std::string canonical_ipv6(std::string_view host) {
  const std::size_t percent = host.find('%');
  in6_addr address{};
  if (inet_pton(AF_INET6, std::string(host.substr(0, percent)).c_str(), &address) != 1) {
    refuse_host(host, "it has a colon, but is not an IPv6 address");
  }
  if (IN6_IS_ADDR_V4MAPPED(&address)) return print_ip(AF_INET, &address.s6_addr[12]);
  std::string canonical = print_ip(AF_INET6, &address);
  if (percent == std::string_view::npos) return canonical;
  const std::string_view zone = host.substr(percent + 1);
  if (zone.empty()) refuse_host(host, "its zone is empty");
  check_host_characters(host, zone);
  return fmt::format("{}%{}", canonical, zone);
}

}  // namespace

std::string canonical_host(std::string_view host) {
  if (host.empty()) refuse_host(host, "it is empty");
  if (host.size() > max_name_size) refuse_host(host, "it is longer than 255 bytes");
  if (std::ranges::any_of(host, is_control)) refuse_host(host, "it contains a control character");
  if (host.starts_with('[') && host.ends_with(']')) return canonical_ipv6(host.substr(1, host.size() - 2));
  if (host.find(':') != std::string_view::npos) return canonical_ipv6(host);

  check_host_characters(host, host);
  if (host.starts_with('.') || host.find("..") != std::string_view::npos) refuse_host(host, "it has an empty label");
  std::string name(host);
  for (char& c : name) c = std::tolower(c, std::locale::classic());
  // The resolver reads "127.1" and "0" as numbers, so we must too.
  const std::string undotted = name.ends_with('.') ? name.substr(0, name.size() - 1) : name;
  in_addr address{};
  return inet_aton(undotted.c_str(), &address) != 0 ? print_ip(AF_INET, &address) : name;
}

bool is_numeric_host(const std::string& host) {
  in_addr address{};
  return host.find(':') != std::string::npos || inet_pton(AF_INET, host.c_str(), &address) == 1;
}

bool is_wildcard_host(std::string_view host) { return host == "0.0.0.0" || host == "::"; }

bool is_loopback_host(const std::string& host) {
  return host == "localhost" || host == "::1" || (host.starts_with("127.") && is_numeric_host(host));
}

void check_endpoint_name(std::string_view name) {
  if (name.empty() || name.size() > max_name_size) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("an endpoint name has 1 to 255 bytes, not {}", name.size()));
  }
  if (const auto* bad = std::ranges::find_if(name, is_control); bad != name.end()) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("the endpoint name {} contains the control character {}", quote(name), quote({bad, 1})));
  }
  if (const std::string valid = as_utf8(name); valid != name) {
    const char* bad = std::ranges::mismatch(name, valid).in1;
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("the endpoint name {} is not UTF-8, at the byte {}", quote(valid),
                               percent_encode({std::min(bad, name.end() - 1), 1})));
  }
}

}  // namespace rpcenv
