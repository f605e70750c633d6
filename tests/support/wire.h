// Frames as bytes, and a peer that is played by hand.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "serialization/frames/frame_decoder.h"
#include "serialization/frames/write_batch.h"
#include "tests/support/sockets.h"

namespace test {

std::string take_bytes(rpcenv::WriteBatch& batch);
std::string bytes_of(const rpcenv::Frame& frame);
std::string bytes_of(const rpcenv::Body& body);
/// A whole request and its body.
std::string request_bytes(std::string_view lane, rpcenv::CallId call, std::uint64_t type, std::string_view body);

/// With the highest id but `rank`, so it is the one to send Join.
rpcenv::frames::Hello mock_hello(std::uint64_t rank = 0);

class MockPeer {
 public:
  /// Says nothing yet.
  explicit MockPeer(Socket socket) : socket_(std::move(socket)) {}
  /// Says `hello`, and no more.
  MockPeer(Socket socket, const rpcenv::frames::Hello& hello);
  /// Connects, and completes the handshake.
  explicit MockPeer(int port, const rpcenv::frames::Hello& hello = mock_hello());

  const Socket& socket() const { return socket_; }
  void send(const rpcenv::Frame& frame, std::string_view body = {}) const { socket_.write(bytes_of(frame) += body); }
  void join();

  /// Passes over frames of other kinds. Its text, and `body`, last until the next call. Throws at the end of the
  /// stream.
  template <typename Kind>
  Kind expect() {
    for (;;) {
      const rpcenv::Frame frame = next();
      if (const auto* kind = std::get_if<Kind>(&frame.kind)) return *kind;
    }
  }
  /// The last frame's.
  rpcenv::BodyPtr body(std::uint64_t type) const;

 private:
  rpcenv::Frame next();
  rpcenv::ByteView next_byte();

  Socket socket_;
  rpcenv::FrameDecoder decoder_;
  std::string unread_;
  std::size_t offset_ = 0;
  std::string body_;
};

}  // namespace test
