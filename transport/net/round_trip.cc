#include "transport/net/round_trip.h"

#include <linux/tcp.h>
#include <netinet/in.h>

namespace rpcenv {

Duration round_trip_of(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  const bool is_known = ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_min_rtt != ~0U;
  return std::chrono::microseconds(is_known ? info.tcpi_min_rtt : 0);
}

}  // namespace rpcenv
