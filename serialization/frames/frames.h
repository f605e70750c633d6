// The frames of frame.capnp, as plain values. Their text points into memory that the maker of the value owns.
#pragma once

#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>

namespace rpcenv {

/// Names an ask among those of its env. Never 0.
using CallId = std::uint64_t;

inline constexpr std::string_view wire_magic = "\x89RPCENV\n";
inline constexpr std::uint16_t protocol_version = 1;
inline constexpr std::size_t max_frame_size = 4096;
/// The reason in a Close or a Disconnected is cut to this.
inline constexpr std::size_t max_close_text = 2048;

/// The bits of `Hello::features`.
namespace features {
inline constexpr std::uint64_t interleaved_replies = 1;
inline constexpr std::uint64_t disconnect_notice = 2;
inline constexpr std::uint64_t headers = 4;
inline constexpr std::uint64_t streams = 8;
inline constexpr std::uint64_t leaving = 16;
inline constexpr std::uint64_t all = interleaved_replies | disconnect_notice | headers | streams | leaving;
}  // namespace features

enum class CloseReason : std::uint16_t { shutdown, duplicate, disconnected, refused, protocol_error, busy };

enum class StreamSignal : std::uint16_t { accept, credit, more, abort, want, give_back, end, release };

/// One end of a stream, among those of its link. In a frame it is the end that sent it.
struct StreamEndId {
  StreamEndId other_end() const { return {call, !is_asker}; }
  auto operator<=>(const StreamEndId&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.

  CallId call = 0;
  bool is_asker = false;
};

namespace frames {

struct Hello {
  std::uint16_t protocol = protocol_version;
  std::uint64_t features = 0;
  std::uint64_t required_features = 0;
  std::string_view cluster = {};
  std::uint64_t id = 0;
  std::string_view name = {};
  std::string_view host = {};
  std::uint16_t port = 0;
  std::uint32_t max_message_size = 0;
  std::uint32_t window = 0;
  std::chrono::milliseconds ping_interval = {};
  std::string_view release = {};
};
struct Join {
  bool connected;
  std::uint64_t number;
};
struct Use {};
struct Close {
  CloseReason reason;
  std::string_view text;
};
struct Ping {};
struct Request {
  std::string_view lane;
  CallId call;
  std::uint64_t type;
  std::size_t size;
  std::chrono::microseconds time_left;
};
struct Reply {
  CallId call;
  std::uint64_t type;
  std::size_t size;
};
struct Fragment {
  std::string_view lane;
};
struct Abort {
  std::string_view lane;
};
struct Cancel {
  CallId call;
};
struct Want {
  std::string_view lane;
  std::uint64_t bytes;
};
struct Credit {
  std::string_view lane;
  std::uint64_t bytes;
};
struct Return {
  std::string_view lane;
  std::uint64_t bytes;
};
struct ReplyFragment {
  CallId call;
};
struct AbortReply {
  CallId call;
};
struct Disconnected {
  std::string_view text;
};
struct Preface {
  bool opens_stream;
};
/// An input or an output.
struct Item {
  StreamEndId from;
  std::uint64_t type;
  std::size_t size;
};
struct Stream {
  StreamEndId from;
  StreamSignal signal;
  std::uint64_t bytes = 0;
};
struct Leaving {};
struct LastRequest {};
/// A kind from a later release.
struct Unknown {};

}  // namespace frames

struct Frame {
  std::variant<frames::Unknown, frames::Hello, frames::Join, frames::Use, frames::Close, frames::Ping, frames::Request,
               frames::Reply, frames::Fragment, frames::Abort, frames::Cancel, frames::Want, frames::Credit,
               frames::Return, frames::ReplyFragment, frames::AbortReply, frames::Disconnected, frames::Preface,
               frames::Item, frames::Stream, frames::Leaving, frames::LastRequest>
      kind;
  std::size_t body_size = 0;
};

/// For std::visit.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace rpcenv
