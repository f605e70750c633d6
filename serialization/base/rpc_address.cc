#include <algorithm>
#include <charconv>
#include <ostream>
#include <tuple>

#include <boost/container_hash/hash.hpp>

#include <rpcenv/rpc_address.h>
#include <rpcenv/rpc_error.h>

#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

constexpr std::string_view scheme = "spark://";

[[noreturn]] void refuse_address(const std::string& why) { throw RpcError(ErrorCode::invalid_argument, why); }

// The last dot is kept for the resolver, whose search list it turns off, but names the same host.
std::string_view without_last_dot(std::string_view host) {
  return host.substr(0, host.size() - (host.ends_with('.') ? 1 : 0));
}

std::string_view after_scheme(std::string_view url) {
  if (!url.starts_with(scheme)) refuse_address("it does not start with spark://");
  return url.substr(scheme.size());
}

RpcAddress parse_host_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) refuse_address("it has no port");
  std::string host(text.substr(0, colon));
  if (!host.starts_with('[') && host.find(':') != std::string::npos) refuse_address("an IPv6 host needs brackets");
  // A URL spells the '%' before a zone as "%25", though people often leave it bare.
  if (const std::size_t zone = host.find("%25"); zone != std::string::npos && zone + 4 < host.size()) {
    host.erase(zone + 1, 2);
  }
  const std::string_view digits = text.substr(colon + 1);
  int port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (error != std::errc() || end != digits.end()) refuse_address(fmt::format("{} is not a port", quote(digits)));
  return {host, port};
}

}  // namespace

RpcAddress::RpcAddress(std::string_view host, int port)
    : host_(canonical_host(host)), port_(static_cast<std::uint16_t>(port)) {
  if (port < 1 || port > 65535) refuse_address(fmt::format("a port is between 1 and 65535, not {}", port));
}

RpcAddress RpcAddress::parse(std::string_view url) try {
  return parse_host_port(after_scheme(url));
} catch (const RpcError& error) {
  throw error.within(fmt::format("{} is not of the form spark://HOST:PORT", quote(url)));
}

bool RpcAddress::is_loopback() const { return is_loopback_host(host_); }

std::string RpcAddress::host_port() const {
  return host_.find(':') == std::string::npos ? fmt::format("{}:{}", host_, port_)
                                              : fmt::format("[{}]:{}", host_, port_);
}

std::string RpcAddress::to_spark_url() const { return fmt::format("{}{}", scheme, percent_encode(host_port(), "[]:")); }

std::strong_ordering operator<=>(const RpcAddress& a, const RpcAddress& b) noexcept {
  return std::tuple(without_last_dot(a.host_), a.port_) <=> std::tuple(without_last_dot(b.host_), b.port_);
}

RpcEndpointAddress::RpcEndpointAddress(RpcAddress address, std::string_view name)
    : addresses_{std::move(address)}, name_(name) {
  check_endpoint_name(name);
}

RpcEndpointAddress RpcEndpointAddress::any_of(const std::vector<RpcAddress>& addresses, std::string_view name) {
  if (addresses.empty()) refuse_address("an endpoint needs at least one address");
  RpcEndpointAddress all(addresses.front(), name);
  for (const RpcAddress& address : addresses) {
    if (std::ranges::find(all.addresses_, address) == all.addresses_.end()) all.addresses_.push_back(address);
  }
  return all;
}

RpcEndpointAddress RpcEndpointAddress::parse(std::string_view url) try {
  const std::string_view rest = after_scheme(url);
  const std::size_t at = rest.rfind('@');
  if (at == std::string_view::npos) refuse_address("it has no endpoint name");
  const auto name = percent_decode(rest.substr(0, at));
  if (!name) refuse_address("a '%' in the name must be written %25");
  std::vector<RpcAddress> addresses;
  for (std::size_t before = at; before != std::string_view::npos; before = rest.find(',', before + 1))
    addresses.push_back(parse_host_port(rest.substr(before + 1, rest.find(',', before + 1) - before - 1)));
  return any_of(addresses, *name);
} catch (const RpcError& error) {
  throw error.within(fmt::format("{} is not of the form spark://NAME@HOST:PORT", quote(url)));
}

std::string RpcEndpointAddress::to_spark_url() const {
  std::string url = fmt::format("{}{}@", scheme, percent_encode(name_));
  for (const RpcAddress& address : addresses_) url += address.to_spark_url().substr(scheme.size()) + ',';
  url.pop_back();
  return url;
}

std::ostream& operator<<(std::ostream& out, const RpcAddress& address) { return out << address.host_port(); }
std::ostream& operator<<(std::ostream& out, const RpcEndpointAddress& address) { return out << address.to_spark_url(); }

}  // namespace rpcenv

std::size_t std::hash<rpcenv::RpcAddress>::operator()(const rpcenv::RpcAddress& address) const noexcept {
  std::size_t seed = address.port();
  boost::hash_combine(seed, rpcenv::without_last_dot(address.host()));
  return seed;
}

std::size_t std::hash<rpcenv::RpcEndpointAddress>::operator()(
    const rpcenv::RpcEndpointAddress& address) const noexcept {
  std::size_t seed = std::hash<rpcenv::RpcAddress>()(address.address());
  boost::hash_combine(seed, address.name());
  return seed;
}
