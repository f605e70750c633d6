#include "serialization/frames/frame_encoder.h"

#include <array>
#include <cstring>

#include <boost/endian/conversion.hpp>
#include <capnp/message.h>

#include "serialization/base/capnp_text.h"
#include "serialization/frames/frame.capnp.h"
#include "serialization/frames/message_frame.h"

namespace rpcenv {
namespace {

using Builder = wire::Frame::Builder;

void set_lane(auto group, std::string_view lane) {
  if (!lane.empty()) copy_text(lane, group.initLane(lane.size()));
}

void set_amount(auto group, const auto& frame) {
  set_lane(group, frame.lane);
  group.setBytes(frame.bytes);
}

void fill(Builder out, const frames::Hello& frame) {
  auto hello = out.initHello();
  hello.setProtocol(frame.protocol);
  hello.setFeatures(frame.features);
  hello.setRequiredFeatures(frame.required_features);
  copy_text(frame.cluster, hello.initCluster(frame.cluster.size()));
  hello.setId(frame.id);
  copy_text(frame.name, hello.initName(frame.name.size()));
  copy_text(frame.host, hello.initHost(frame.host.size()));
  hello.setPort(frame.port);
  hello.setMaxMessageSize(frame.max_message_size);
  hello.setWindow(frame.window);
  hello.setPingInterval(frame.ping_interval.count());
  copy_text(frame.release, hello.initRelease(frame.release.size()));
}

void fill(Builder out, const frames::Join& frame) {
  auto join = out.initJoin();
  join.setConnected(frame.connected);
  join.setNumber(frame.number);
}

void fill(Builder out, const frames::Close& frame) {
  auto close = out.initClose();
  close.setReason(static_cast<wire::CloseReason>(frame.reason));
  const std::string_view text = frame.text.substr(0, max_close_text);
  copy_text(text, close.initText(text.size()));
}

void fill(Builder out, const frames::Disconnected& frame) {
  const std::string_view text = frame.text.substr(0, max_close_text);
  copy_text(text, out.initDisconnected().initText(text.size()));
}

void fill(Builder out, const frames::Stream& frame) {
  auto stream = out.initStream();
  stream.setCall(frame.from.call);
  stream.setFromAsker(frame.from.is_asker);
  stream.setSignal(static_cast<wire::StreamSignal>(frame.signal));
  stream.setBytes(frame.bytes);
}

void fill(Builder out, frames::Preface frame) { out.initPreface().setOpensStream(frame.opens_stream); }
void fill(Builder out, frames::Use /*frame*/) { out.setUse(); }
void fill(Builder out, frames::Leaving /*frame*/) { out.setLeaving(); }
void fill(Builder out, frames::LastRequest /*frame*/) { out.setLastRequest(); }
void fill(Builder out, frames::Ping /*frame*/) { out.setPing(); }
void fill(Builder out, frames::Unknown /*frame*/) { out.setPing(); }
void fill(Builder out, const frames::Fragment& frame) { set_lane(out.initFragment(), frame.lane); }
void fill(Builder out, const frames::Abort& frame) { set_lane(out.initAbort(), frame.lane); }
void fill(Builder out, const frames::Cancel& frame) { out.initCancel().setCall(frame.call); }
void fill(Builder out, const frames::Want& frame) { set_amount(out.initWant(), frame); }
void fill(Builder out, const frames::Credit& frame) { set_amount(out.initCredit(), frame); }
void fill(Builder out, const frames::Return& frame) { set_amount(out.initReturn(), frame); }
void fill(Builder out, const frames::ReplyFragment& frame) { out.initReplyFragment().setCall(frame.call); }
void fill(Builder out, const frames::AbortReply& frame) { out.initAbortReply().setCall(frame.call); }

void encode_message(MessageFrame::Kind kind, const frames::Request& fields, std::size_t body_size, WriteBatch& out) {
  const std::string_view lane = fields.lane;
  const std::size_t size = MessageFrame::size_with(lane.size());
  std::byte* const space = out.extend(size);
  std::memset(space + size - sizeof(capnp::word), 0, sizeof(capnp::word));
  new (space) MessageFrame{.words = size / sizeof(capnp::word) - 1,
                           .body_size = body_size,
                           .kind = kind,
                           .call = fields.call,
                           .type = fields.type,
                           .size = fields.size,
                           .time_left = fields.time_left.count(),
                           .lane = MessageFrame::pointer_to(lane.size())};
  lane.copy(reinterpret_cast<char*>(space + sizeof(MessageFrame)), lane.size());
}

// The most words that `frame` can take, so that only those need zeroing.
std::size_t words_for(const Frame& frame) {
  return std::visit(
      [](const auto& kind) -> std::size_t {
        constexpr std::size_t fixed = 8;
        if constexpr (requires { kind.lane; }) return fixed + kind.lane.size() / sizeof(capnp::word);
        constexpr bool has_text = requires { kind.text; }
        || requires { kind.name; };
        return has_text ? max_frame_size / sizeof(capnp::word) : fixed;
      },
      frame.kind);
}

}  // namespace

void encode_magic(WriteBatch& out) { out.append(std::as_bytes(std::span(wire_magic))); }

void encode(const frames::Request& request, std::size_t body_size, WriteBatch& out) {
  encode_message(MessageFrame::request, request, body_size, out);
}

void encode(const frames::Reply& reply, std::size_t body_size, WriteBatch& out) {
  encode_message(MessageFrame::reply, {{}, reply.call, reply.type, reply.size, {}}, body_size, out);
}

void encode(const frames::Item& item, std::size_t body_size, WriteBatch& out) {
  encode_message(item.from.is_asker ? MessageFrame::input : MessageFrame::output,
                 {{}, item.from.call, item.type, item.size, {}}, body_size, out);
}

void encode(const Frame& frame, WriteBatch& out) {
  if (const auto* item = std::get_if<frames::Item>(&frame.kind)) return encode(*item, frame.body_size, out);
  if (const auto* request = std::get_if<frames::Request>(&frame.kind)) return encode(*request, frame.body_size, out);
  if (const auto* reply = std::get_if<frames::Reply>(&frame.kind)) return encode(*reply, frame.body_size, out);

  constexpr std::size_t table_size = sizeof(capnp::word);
  alignas(capnp::word) std::array<unsigned char, table_size + max_frame_size> space;
  const std::size_t capacity = words_for(frame);
  std::memset(space.data(), 0, table_size + capacity * sizeof(capnp::word));

  capnp::FlatMessageBuilder message({reinterpret_cast<capnp::word*>(space.data() + table_size), capacity});
  auto root = message.initRoot<wire::Frame>();
  root.setBodySize(frame.body_size);
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { fill(root, kind); }) fill(root, kind);
      },
      frame.kind);

  const std::size_t words = message.getSegmentsForOutput()[0].size();
  boost::endian::store_little_u32(space.data() + 4, words);
  out.append(std::as_bytes(std::span(space).first(table_size + words * sizeof(capnp::word))));
}

}  // namespace rpcenv
