#include "transport/flow/flow_queue.h"

namespace rpcenv {
namespace {

// A message this little over the batch size, such as a piece of a file with its fields, needs no second frame.
constexpr std::size_t fragment_slack = 128;

Frame fragment_of(const Flow::Head& head, std::size_t size) {
  if (const auto* request = std::get_if<frames::Request>(&head)) return {frames::Fragment{request->lane}, size};
  if (const auto* reply = std::get_if<frames::Reply>(&head)) return {frames::ReplyFragment{reply->call}, size};
  return {frames::Stream{std::get<frames::Item>(head).from, StreamSignal::more}, size};
}

Frame abort_of(const Flow::Head& head) {
  if (const auto* request = std::get_if<frames::Request>(&head)) return {frames::Abort{request->lane}};
  if (const auto* reply = std::get_if<frames::Reply>(&head)) return {frames::AbortReply{reply->call}};
  return {frames::Stream{std::get<frames::Item>(head).from, StreamSignal::abort}};
}

}  // namespace

void FlowQueue::abort_first(Flow& flow) {
  if (std::exchange(flow.written, 0) > 0) encode(abort_of(flow.messages.front().head), batch);
  flow.messages.pop_front();
}

void FlowQueue::fill_batch() {
  for (const std::size_t before = batch.size(); !empty() && (batch.size() == before || has_room());) {
    Flow& flow = turns_.front();
    for (const std::size_t end = batch.size() + turn_size(); batch.size() < end && flow.prepare();) {
      if (!flow.messages.empty()) write_frame(flow);
    }
    turns_.pop_front();
    flow.on_turn_end();
  }
}

void FlowQueue::write_frame(Flow& flow) {
  const Flow::Message& message = flow.messages.front();
  const std::size_t left = message.body ? message.body->size() - flow.written : 0;
  const bool must_be_whole = !fragments_replies && std::holds_alternative<frames::Reply>(message.head);
  const std::size_t size = must_be_whole || left <= batch_size_ + fragment_slack ? left : batch_size_;
  if (flow.written > 0) {
    encode(fragment_of(message.head, size), batch);
  } else {
    std::visit(Overloaded{[&](const frames::Stream& signal) { encode({signal}, batch); },
                          [&](const auto& head) { encode(head, size, batch); }},
               message.head);
  }
  if (size > 0) batch.append(message.body, flow.written, size);
  if (size < left) return void(flow.written += size);
  flow.on_written();
  flow.messages.pop_front();
  flow.written = 0;
}

}  // namespace rpcenv
