#include "transport/session/unfinished_calls.h"

#include <array>

#include "serialization/frames/frame_decoder.h"

namespace rpcenv {

OutboxLane::Queue& UnfinishedCalls::queue_for(std::string_view lane) {
  if (lanes_.empty() || lanes_.back().name != lane) lanes_.push_back({std::string(lane), {}});
  return lanes_.back().messages;
}

void UnfinishedCalls::add(std::string_view lane, Outgoing message) { queue_for(lane).push_back(std::move(message)); }

void UnfinishedCalls::add(std::string_view lane, OutboxLane::Queue messages) {
  if (messages.empty()) return;
  OutboxLane::Queue& queue = queue_for(lane);
  queue.splice(queue.end(), messages);
}

void UnfinishedCalls::add_sends_in(WriteBatch& batch, std::size_t written, bool opens_stream) {
  batch.rewind();
  if (written >= batch.size()) return;
  std::vector<std::byte> bytes;
  bytes.reserve(batch.size());
  for (std::array<ByteView, 1> piece; batch.peek(piece) > 0; batch.consume(piece[0].size())) {
    bytes.insert(bytes.end(), piece[0].begin(), piece[0].end());
  }

  FrameDecoder decoder;
  Frame frame;
  if (ByteView magic = std::as_bytes(std::span(wire_magic)); !opens_stream) decoder.next(magic, frame);
  const auto take_body = [&](std::uint64_t type) {
    auto body = Body::allocate(type, Body::Origin::network, frame.body_size);
    decoder.put_body_in(body->head());
    return body;
  };
  BodyPtr next_headers;
  for (ByteView input = bytes; decoder.next(input, frame); decoder.read_body(input)) {
    const bool has_headers = std::holds_alternative<frames::Preface>(frame.kind) && frame.body_size > 0;
    BodyPtr headers = std::exchange(next_headers, has_headers ? take_body(0) : nullptr);
    const auto* request = std::get_if<frames::Request>(&frame.kind);
    const std::size_t end = bytes.size() - input.size() + frame.body_size;
    if (request == nullptr || request->call != 0 || request->size != frame.body_size || end <= written) continue;
    add(request->lane, {.body = take_body(request->type), .headers = std::move(headers)});
  }
}

void UnfinishedCalls::report_slice(TransportContext& context) {
  std::size_t left = slice_size;
  for (; left > 0 && !lanes_.empty(); --left) {
    Lane& lane = lanes_.front();
    context.give_up(peer_, lane.name, std::move(lane.messages.front()), why_);
    lane.messages.pop_front();
    if (lane.messages.empty()) lanes_.pop_front();
  }
  const RpcError may_have_run(why_.code(), why_.what(), Ran::maybe);
  for (; left > 0 && !unanswered_.empty(); --left, unanswered_.pop_back()) {
    context.listener->on_undelivered({}, {.body = {}, .call = unanswered_.back()}, may_have_run);
  }
}

}  // namespace rpcenv
