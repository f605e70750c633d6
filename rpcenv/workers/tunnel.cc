#include "rpcenv/workers/tunnel.h"

#include <array>
#include <vector>

#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/endian/arithmetic.hpp>

namespace rpcenv::detail {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::size_t chunk_size = std::size_t{32} << 10U;

auto into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

}  // namespace

asio::awaitable<void> Tunnel::send() {
  error_code ignored;
  socket.set_option(asio::ip::tcp::no_delay(true), ignored);
  std::vector<char> chunk(chunk_size);
  error_code error;
  for (boost::endian::big_uint32_t size = 1; size > 0 && !error;) {
    size = co_await socket.async_read_some(asio::buffer(chunk), into(ignored));
    const std::array buffers{asio::buffer(&size, sizeof size), asio::buffer(chunk, size)};
    co_await async_write(output, buffers, into(error));
  }
}

asio::awaitable<void> Tunnel::receive() {
  std::vector<char> chunk(chunk_size);
  error_code ignored;
  for (error_code error; !error;) {
    boost::endian::big_uint32_t size = 0;
    co_await async_read(input, asio::buffer(&size, sizeof size), into(error));
    if (error || size > chunk_size) break;
    if (size == 0) socket.shutdown(asio::socket_base::shutdown_send, ignored);
    const std::size_t got = co_await async_read(input, asio::buffer(chunk, size), into(error));
    co_await async_write(socket, asio::buffer(chunk, got), into(ignored));
  }
  socket.shutdown(asio::socket_base::shutdown_both, ignored);
}

}  // namespace rpcenv::detail
