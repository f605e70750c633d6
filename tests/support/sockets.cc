#include "tests/support/sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <system_error>

#include "tests/support/waiting.h"

namespace test {
namespace {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

kj::AutoCloseFd open_socket() { return kj::AutoCloseFd(checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))); }

sockaddr_in loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }

void switch_on(int descriptor, int level, int option) {
  const int on = 1;
  ::setsockopt(descriptor, level, option, &on, sizeof on);
}

}  // namespace

Socket::Socket(kj::AutoCloseFd descriptor) : descriptor_(std::move(descriptor)) {
  const timeval limit{patience.count(), 0};
  ::setsockopt(descriptor_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  switch_on(descriptor_, IPPROTO_TCP, TCP_NODELAY);
}

Socket::Socket(int port) : Socket(open_socket()) { connect_to_loopback(descriptor_, port); }

void connect_to_loopback(int descriptor, int port) {
  const sockaddr_in address = loopback(port);
  checked(::connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

bool Socket::write(std::string_view bytes) const {
  return ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

std::string Socket::read_some(std::size_t most) const {
  std::string bytes(most, '\0');
  ssize_t size = 0;
  while ((size = ::recv(descriptor_, bytes.data(), most, 0)) < 0 && errno == EINTR) continue;
  if (size < 0 && errno == EAGAIN) throw std::runtime_error("the socket stays silent");
  bytes.resize(std::max<ssize_t>(size, 0));
  return bytes;
}

std::string Socket::read_to_end() const {
  std::string all;
  for (std::string more; !(more = read_some()).empty();) all += more;
  return all;
}

void Socket::shut(int how) const { ::shutdown(descriptor_, how); }

Port::Port() : descriptor_(open_socket()) {
  switch_on(descriptor_, SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  checked(::bind(descriptor_, reinterpret_cast<const sockaddr*>(&address), size));
  checked(::getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size));
  number_ = ntohs(address.sin_port);
}

void Port::listen(int backlog) const { checked(::listen(descriptor_, backlog)); }

Socket Port::accept() const {
  return Socket(kj::AutoCloseFd(checked(::accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC))));
}

void Port::close() const { ::shutdown(descriptor_, SHUT_RDWR); }

}  // namespace test
