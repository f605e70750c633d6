#include "tests/support/wire.h"

#include <array>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "serialization/frames/frame_encoder.h"

namespace test {

using rpcenv::ByteView;
namespace frames = rpcenv::frames;

std::string take_bytes(rpcenv::WriteBatch& batch) {
  std::string bytes;
  for (std::array<ByteView, 1> piece; batch.peek(piece) > 0; batch.consume(piece[0].size())) {
    bytes.append(reinterpret_cast<const char*>(piece[0].data()), piece[0].size());
  }
  return bytes;
}

std::string bytes_of(const rpcenv::Frame& frame) {
  rpcenv::WriteBatch batch;
  encode(frame, batch);
  return take_bytes(batch);
}

std::string bytes_of(const rpcenv::Body& body) {
  rpcenv::WriteBatch batch;
  batch.append(&body, 0, body.size());
  return take_bytes(batch);
}

std::string request_bytes(std::string_view lane, rpcenv::CallId call, std::uint64_t type, std::string_view body) {
  return bytes_of({frames::Request{lane, call, type, body.size(), {}}, body.size()}) += body;
}

frames::Hello mock_hello(std::uint64_t rank) {
  return {.features = rpcenv::features::all,
          .id = std::numeric_limits<std::uint64_t>::max() - rank,
          .name = "mock",
          .max_message_size = 1U << 27U,
          .window = 1U << 18U,
          .ping_interval = std::chrono::seconds(10),
          .release = "9.9.9"};
}

MockPeer::MockPeer(Socket socket, const frames::Hello& hello) : socket_(std::move(socket)) {
  socket_.write(std::string(rpcenv::wire_magic) + bytes_of({hello}));
}

MockPeer::MockPeer(int port, const frames::Hello& hello) : MockPeer(Socket(port), hello) { join(); }

void MockPeer::join() {
  send({frames::Join{false, 1}});
  expect<frames::Use>();
}

rpcenv::BodyPtr MockPeer::body(std::uint64_t type) const {
  auto body = rpcenv::Body::allocate(type, rpcenv::Body::Origin::network, body_.size());
  std::memcpy(body->head().data(), body_.data(), body_.size());
  return body;
}

// A byte at a time, so that the decoder keeps the frame's text itself.
rpcenv::Frame MockPeer::next() {
  std::optional<rpcenv::Frame> frame;
  for (ByteView input; !frame; frame = decoder_.next(input)) input = next_byte();
  body_.resize(frame->body_size);
  decoder_.put_body_in(std::as_writable_bytes(std::span(body_)));
  for (ByteView input; !decoder_.read_body(input);) input = next_byte();
  if (holds_alternative<frames::Leaving>(frame->kind)) send({frames::LastRequest{}});
  return *frame;
}

ByteView MockPeer::next_byte() {
  if (offset_ == unread_.size()) {
    unread_ = socket_.read_some();
    offset_ = 0;
    if (unread_.empty()) throw std::runtime_error("the connection has closed");
  }
  return std::as_bytes(std::span(unread_)).subspan(offset_++, 1);
}

}  // namespace test
