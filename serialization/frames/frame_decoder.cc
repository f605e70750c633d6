#include "serialization/frames/frame_decoder.h"

#include <cstring>
#include <utility>

#include <boost/endian/conversion.hpp>
#include <capnp/message.h>

#include <rpcenv/rpc_error.h>

#include "serialization/base/capnp_text.h"
#include "serialization/base/names.h"
#include "serialization/base/text.h"
#include "serialization/frames/frame.capnp.h"
#include "serialization/frames/message_frame.h"

namespace rpcenv {
namespace {

constexpr unsigned char tls_alert = 0x15;
constexpr unsigned char tls_handshake = 0x16;

[[noreturn]] void refuse_frame(const std::string& why) { throw RpcError(ErrorCode::bad_message, why); }

// The bytes that a frame takes with its table, read from that table.
std::size_t framed_size(const std::byte* table) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(table);
  const std::size_t size = std::size_t{boost::endian::load_little_u32(bytes + 4)} * word_size;
  if (boost::endian::load_little_u32(bytes) != 0) refuse_frame("a frame has more than one segment");
  if (size == 0 || size > max_frame_size) refuse_frame(fmt::format("a frame claims {} bytes", size));
  return word_size + size;
}

std::string_view name(capnp::Text::Reader text) {
  if (text.size() > max_name_size) refuse_frame(fmt::format("a name has {} bytes", text.size()));
  return view(text);
}

frames::Hello read_hello(wire::Hello::Reader hello) {
  return {.protocol = hello.getProtocol(),
          .features = hello.getFeatures(),
          .required_features = hello.getRequiredFeatures(),
          .cluster = name(hello.getCluster()),
          .id = hello.getId(),
          .name = name(hello.getName()),
          .host = name(hello.getHost()),
          .port = hello.getPort(),
          .max_message_size = hello.getMaxMessageSize(),
          .window = hello.getWindow(),
          .ping_interval = std::chrono::milliseconds(hello.getPingInterval()),
          .release = name(hello.getRelease())};
}

std::chrono::microseconds time_left(std::uint64_t micros) {
  // A century, so that adding it to a clock cannot overflow.
  constexpr std::uint64_t max_micros = std::uint64_t{100} * 365 * 24 * 3600 * 1000000;
  return std::chrono::microseconds(std::min(micros, max_micros));
}

frames::Request read_request(wire::Frame::Request::Reader request) {
  return {name(request.getLane()), request.getCall(), request.getType(), request.getSize(),
          time_left(request.getTimeLeft())};
}

// False unless `input` begins with a whole `MessageFrame` in the usual form. Copies of a frame would cost as much as
// all the rest, so this reads and writes in place.
bool take_message_frame(ByteView& input, Frame& frame) {
  if (input.size() < sizeof(MessageFrame)) return false;
  const auto& head = *reinterpret_cast<const MessageFrame*>(input.data());
  const std::size_t lane_size = head.lane == 0 ? 0 : (head.lane >> 35U) - 1;
  const std::size_t size = MessageFrame::size_with(lane_size);
  const auto* lane = reinterpret_cast<const char*>(input.data()) + sizeof head;
  const bool is_usual = MessageFrame::is_kind(head.kind) && head.further_segments == 0 &&
                        head.root == MessageFrame::root_pointer && lane_size <= max_name_size &&
                        head.lane == MessageFrame::pointer_to(lane_size) && size <= input.size() &&
                        head.words == size / word_size - 1 && head.body_size % word_size == 0 &&
                        (lane_size == 0 || lane[lane_size] == '\0');
  if (!is_usual) return false;
  input = input.subspan(size);
  frame.body_size = head.body_size;
  if (head.kind == MessageFrame::reply) {
    frame.kind.emplace<frames::Reply>() = {head.call, head.type, head.size};
  } else if (head.kind == MessageFrame::request) {
    frame.kind.emplace<frames::Request>() = {
        {lane, lane_size}, head.call, head.type, head.size, time_left(head.time_left)};
  } else {
    frame.kind.emplace<frames::Item>() = {{head.call, head.kind == MessageFrame::input}, head.type, head.size};
  }
  return true;
}

template <typename Kind>
Kind read_amount(auto group) {
  return {name(group.getLane()), group.getBytes()};
}

frames::Item read_item(auto group, bool is_input) {
  return {{group.getCall(), is_input}, group.getType(), group.getSize()};
}

frames::Stream read_stream(wire::Frame::Stream::Reader stream) {
  return {{stream.getCall(), stream.getFromAsker()}, static_cast<StreamSignal>(stream.getSignal()), stream.getBytes()};
}

decltype(Frame::kind) read_kind(wire::Frame::Reader frame) {
  switch (frame.which()) {
    case wire::Frame::PING:
      return frames::Ping{};
    case wire::Frame::HELLO:
      return read_hello(frame.getHello());
    case wire::Frame::JOIN:
      return frames::Join{frame.getJoin().getConnected(), frame.getJoin().getNumber()};
    case wire::Frame::USE:
      return frames::Use{};
    case wire::Frame::CLOSE:
      return frames::Close{static_cast<CloseReason>(frame.getClose().getReason()), view(frame.getClose().getText())};
    case wire::Frame::REQUEST:
      return read_request(frame.getRequest());
    case wire::Frame::REPLY:
      return frames::Reply{frame.getReply().getCall(), frame.getReply().getType(), frame.getReply().getSize()};
    case wire::Frame::FRAGMENT:
      return frames::Fragment{name(frame.getFragment().getLane())};
    case wire::Frame::ABORT:
      return frames::Abort{name(frame.getAbort().getLane())};
    case wire::Frame::CANCEL:
      return frames::Cancel{frame.getCancel().getCall()};
    case wire::Frame::WANT:
      return read_amount<frames::Want>(frame.getWant());
    case wire::Frame::CREDIT:
      return read_amount<frames::Credit>(frame.getCredit());
    case wire::Frame::RETURN:
      return read_amount<frames::Return>(frame.getReturn());
    case wire::Frame::REPLY_FRAGMENT:
      return frames::ReplyFragment{frame.getReplyFragment().getCall()};
    case wire::Frame::ABORT_REPLY:
      return frames::AbortReply{frame.getAbortReply().getCall()};
    case wire::Frame::DISCONNECTED:
      return frames::Disconnected{view(frame.getDisconnected().getText())};
    case wire::Frame::PREFACE:
      return frames::Preface{frame.getPreface().getOpensStream()};
    case wire::Frame::INPUT:
      return read_item(frame.getInput(), true);
    case wire::Frame::OUTPUT:
      return read_item(frame.getOutput(), false);
    case wire::Frame::STREAM:
      return read_stream(frame.getStream());
    case wire::Frame::LEAVING:
      return frames::Leaving{};
    case wire::Frame::LAST_REQUEST:
      return frames::LastRequest{};
  }
  return frames::Unknown{};
}

Frame parse(ByteView segment) try {
  const kj::ArrayPtr<const capnp::word> words(reinterpret_cast<const capnp::word*>(segment.data()),
                                              segment.size() / word_size);
  capnp::SegmentArrayMessageReader message({&words, 1});
  const auto frame = message.getRoot<wire::Frame>();
  if (frame.getBodySize() % word_size != 0) refuse_frame("the size of a body is not a multiple of 8");
  return {read_kind(frame), frame.getBodySize()};
} catch (const kj::Exception& error) {
  refuse_frame(fmt::format("a frame is not valid Cap'n Proto: {}", error.getDescription().cStr()));
}

}  // namespace

bool FrameDecoder::next(ByteView& input, Frame& frame) {
  if (!read_magic(input)) return false;
  if (partial_size_ > 0 || !take_message_frame(input, frame)) {
    const auto segment = read_segment(input);
    if (!segment) return false;
    frame = parse(*segment);
  }
  place_ = nullptr;
  body_left_ = frame.body_size;
  return true;
}

bool FrameDecoder::read_magic(ByteView& input) {
  for (; magic_read_ < wire_magic.size(); ++magic_read_, input = input.subspan(1)) {
    if (input.empty()) return false;
    const auto byte = static_cast<unsigned char>(input.front());
    if (byte == static_cast<unsigned char>(wire_magic[magic_read_])) continue;
    if (magic_read_ == 0 && (byte == tls_handshake || byte == tls_alert)) {
      throw RpcError(ErrorCode::refused,
                     "the peer uses TLS, and this env has neither a secret nor certificates; give both the same");
    }
    throw RpcError(ErrorCode::refused, "the peer does not speak rpcenv's protocol");
  }
  return true;
}

std::optional<ByteView> FrameDecoder::read_segment(ByteView& input) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(input.data()) % word_size == 0;
  if (partial_size_ == 0 && aligned && input.size() >= word_size) {
    if (const std::size_t size = framed_size(input.data()); size <= input.size()) {
      return std::exchange(input, input.subspan(size)).subspan(word_size, size - word_size);
    }
  }

  const auto gather = [&](std::size_t size) {
    if (partial_size_ >= size) return true;
    if (input.empty()) return false;
    partial_.resize(size / word_size);
    const std::size_t taken = std::min(size - partial_size_, input.size());
    std::memcpy(reinterpret_cast<std::byte*>(partial_.data()) + partial_size_, input.data(), taken);
    input = input.subspan(taken);
    partial_size_ += taken;
    return partial_size_ == size;
  };
  if (!gather(word_size) || !gather(framed_size(std::as_bytes(std::span(partial_)).data()))) return {};
  partial_size_ = 0;
  return std::as_bytes(std::span(partial_).subspan(1));
}

bool FrameDecoder::read_body(ByteView& input) {
  const std::size_t taken = std::min(body_left_, input.size());
  if (place_ != nullptr && taken > 0) std::memcpy(place_, input.data(), taken);
  input = input.subspan(taken);
  body_space_filled(taken);
  return body_left_ == 0;
}

void FrameDecoder::body_space_filled(std::size_t bytes) {
  if (place_ != nullptr) place_ += bytes;
  body_left_ -= bytes;
}

}  // namespace rpcenv
