#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace rpcenv {

/// A host and a port. Spellings of one address compare and hash equal, with no name look-up: case, a last dot,
/// brackets and the forms of a numeric address make no difference.
class RpcAddress {
 public:
  /// `host` is a name, an IPv4 address, or an IPv6 address with or without brackets.
  /// Throws `invalid_argument` for anything else, or for a port outside 1 to 65535.
  RpcAddress(std::string_view host, int port);

  /// Reads `spark://HOST:PORT`. Throws `invalid_argument`, quoting `url`.
  static RpcAddress parse(std::string_view url);

  /// In its shortest form, without brackets.
  const std::string& host() const noexcept { return host_; }
  /// From 1 to 65535.
  std::uint16_t port() const noexcept { return port_; }
  /// Whether the host is `localhost` or a loopback address. No name is looked up.
  bool is_loopback() const;
  /// `HOST:PORT`, with an IPv6 host in brackets.
  std::string host_port() const;
  /// `spark://HOST:PORT`.
  std::string to_spark_url() const;

  friend bool operator==(const RpcAddress& a, const RpcAddress& b) noexcept { return std::is_eq(a <=> b); }
  friend std::strong_ordering operator<=>(const RpcAddress& a, const RpcAddress& b) noexcept;

 private:
  std::string host_;
  std::uint16_t port_;
};

/// Where an endpoint is to be looked up: a name, and one address or several to fail over among.
class RpcEndpointAddress {
 public:
  /// Throws `invalid_argument` unless `name` has 1 to 255 bytes of UTF-8, with no control character.
  RpcEndpointAddress(RpcAddress address, std::string_view name);
  /// The same for several addresses, of which there must be at least one. One that is repeated counts once.
  static RpcEndpointAddress any_of(const std::vector<RpcAddress>& addresses, std::string_view name);

  /// Reads `spark://NAME@HOST:PORT`, where NAME may be percent-encoded, and more of `,HOST:PORT` may follow.
  /// Throws `invalid_argument`, quoting `url`.
  static RpcEndpointAddress parse(std::string_view url);

  /// That of its env, or the first of several.
  const RpcAddress& address() const noexcept { return addresses_.front(); }
  /// All of them, in the order in which they are tried.
  const std::vector<RpcAddress>& addresses() const noexcept { return addresses_; }
  /// That of the endpoint.
  const std::string& name() const noexcept { return name_; }
  /// `spark://NAME@HOST:PORT`, which `parse` reads back.
  std::string to_spark_url() const;

  friend bool operator==(const RpcEndpointAddress&, const RpcEndpointAddress&) = default;

 private:
  std::vector<RpcAddress> addresses_;
  std::string name_;
};

/// Prints `host_port()`.
std::ostream& operator<<(std::ostream& out, const RpcAddress& address);
/// Prints `to_spark_url()`.
std::ostream& operator<<(std::ostream& out, const RpcEndpointAddress& address);

}  // namespace rpcenv

/// Lets it be the key of an unordered container.
template <>
struct std::hash<rpcenv::RpcAddress> {
  /// The same for equal values.
  std::size_t operator()(const rpcenv::RpcAddress& address) const noexcept;
};

/// Lets it be the key of an unordered container.
template <>
struct std::hash<rpcenv::RpcEndpointAddress> {
  /// The same for equal values.
  std::size_t operator()(const rpcenv::RpcEndpointAddress& address) const noexcept;
};
