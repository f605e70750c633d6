#include "transport/session/frame_receiver.h"

#include <algorithm>
#include <utility>

#include "serialization/base/names.h"
#include "serialization/frames/header_codec.h"

namespace rpcenv {
namespace {

// So many bytes of small messages show that the peer is busy sending. Fewer may be only its heartbeats.
constexpr std::size_t busy_bytes = std::size_t{16} << 10U;

template <typename... Values>
[[noreturn]] void broken(fmt::format_string<Values...> text, Values&&... values) {
  throw RpcError(ErrorCode::bad_message, fmt::format(text, std::forward<Values>(values)...));
}

// Each message keeps its account alive, and so these too.
struct KeptAccount {
  std::shared_ptr<Link> link;
  std::shared_ptr<Reservation> peer_slot;
  std::optional<LaneAccount> account;
};

}  // namespace

void FrameReceiver::open(std::shared_ptr<Reservation> peer_slot) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::greeting) return;
  state_ = State::open;
  peer_slot_ = std::move(peer_slot);
}

void FrameReceiver::close() {
  const std::lock_guard lock(mutex_);
  state_ = State::closed;
  for (auto& [name, lane] : lanes_) lane.account->close();
  lanes_.clear();
  last_lane_ = nullptr;
  receiving_ = nullptr;
  replies_.clear();
  whole_reply_ = {};
  preface_.reset();
  items_.clear();
  whole_item_ = {};
  peer_slot_ = nullptr;
}

std::optional<Frame> FrameReceiver::read(ByteView& input, std::size_t already_placed, TimePoint time) {
  const std::lock_guard lock(mutex_);
  if (state_ == State::closed) return std::nullopt;
  time_ = time;
  if (in_body_) last_transfer_ = time;
  if (in_body_) ++progress_;
  if (receiving_ != nullptr) note_progress(*receiving_);
  if (already_placed > 0) decoder_.body_space_filled(already_placed);
  try {
    auto frame = read_frames(input);
    deliver();
    return frame;
  } catch (const RpcError&) {
    deliver();
    throw;
  }
}

std::optional<Frame> FrameReceiver::read_frames(ByteView& input) {
  for (Frame frame;;) {
    if (in_body_) {
      if (!decoder_.read_body(input)) return std::nullopt;
      if (receiving_ != nullptr && receiving_->missing == 0) finish(*receiving_);
      receiving_ = nullptr;
      in_body_ = false;
    }
    if (!decoder_.next(input, frame)) return std::nullopt;
    in_body_ = true;
    if (frame.body_size > context_.options.max_message_size) broken("a frame claims {} bytes", frame.body_size);
    if (state_ != State::open || !handle(frame)) return frame;
  }
}

bool FrameReceiver::handle(const Frame& frame) {
  bool handled = true;
  std::visit(Overloaded{
                 [&](const frames::Request& request) { begin_request(request, frame.body_size); },
                 [&](const frames::Reply& reply) { begin_reply(reply, frame.body_size); },
                 [&](const frames::Preface& preface) { begin_preface(preface, frame.body_size); },
                 [&](const frames::Item& item) { begin_item(item, frame.body_size); },
                 [&](const frames::Stream& signal) { on_signal(signal, frame.body_size); },
                 [&](const frames::Fragment& fragment) {
                   if (fragment.lane.empty()) return continue_reply(last_fragmented_reply_, frame.body_size);
                   continue_with(lane_named(fragment.lane).assembly, frame.body_size);
                 },
                 [&](const frames::ReplyFragment& fragment) { continue_reply(fragment.call, frame.body_size); },
                 [&](const frames::AbortReply& abort) { replies_.erase(abort.call); },
                 [&](const frames::Abort& abort) { lane_named(abort.lane).assembly = {}; },
                 [&](const frames::Cancel& cancel) {
                   note_arrivals();
                   outbox_.cancel(cancel.call);
                   items_.erase({cancel.call, true});
                 },
                 [&](const frames::Want& want) {
                   const TransportOptions& options = context_.options;
                   if (want.bytes > std::max(cost_of(options.max_message_size) + max_encoded_headers, options.window)) {
                     broken("it wants credit for {} bytes, more than any message may have", want.bytes);
                   }
                   lane_named(want.lane).account->want(want.bytes);
                 },
                 [&](const frames::Return& back) {
                   Lane& lane = lane_named(back.lane);
                   if (!lane.account->take_back(back.bytes))
                     broken("it returns {} bytes that it was not lent", back.bytes);
                   lane.stalled_since = never;
                 },
                 [&](const frames::Credit& credit) {
                   if (credit.bytes > max_credit || credit.lane.size() > max_name_size)
                     broken("a credit is out of range");
                   outbox_.add_credit(credit.lane, credit.bytes);
                   got_credit_ = true;
                 },
                 [](const frames::Ping&) {},
                 [](const frames::Unknown&) {},
                 [&](const auto&) { handled = false; },
             },
             frame.kind);
  return handled;
}

void FrameReceiver::check_size(std::size_t size, const Assembly& assembly) const {
  if (assembly.missing > 0) broken("a message begins inside another");
  if (size == 0 || size % 8 != 0) broken("a message has {} bytes, which is no whole number of words", size);
  const std::size_t limit = context_.options.max_message_size;
  if (size > limit) broken("{}", too_large("message", size, limit, "the receiver").what());
}

void FrameReceiver::begin_request(const frames::Request& request, std::size_t body_size) {
  Lane& lane = lane_named(request.lane);
  check_size(request.size, lane.assembly);
  Arrival& arrival = lane.assembly.arrival;
  arrival.opens_stream = preface_ && preface_->arrival.opens_stream;
  if (arrival.opens_stream && request.call == 0) broken("a one-way message opens a stream");
  if (preface_) arrival.headers = std::exchange(preface_, std::nullopt)->arrival.body;
  const std::size_t cost = cost_of(request.size, arrival.headers);
  if (!lane.account->charge(cost)) broken("it has no credit for {} bytes to {}", request.size, quote(request.lane));
  lane.stalled_since = never;

  arrival.credit = SpentCredit(lane.account, cost);
  arrival.call = request.call;
  const auto longest = std::chrono::duration_cast<std::chrono::microseconds>(never - time_);
  const bool has_deadline = request.time_left.count() > 0 && request.time_left < longest;
  arrival.deadline = has_deadline ? time_ + request.time_left : never;
  begin(lane.assembly, request.type, request.size);
  receive_into(lane.assembly, body_size);
}

void FrameReceiver::begin_reply(const frames::Reply& reply, std::size_t body_size) {
  // A small reply passes a large one, so it is whole in its frame, and is assembled apart from those under way.
  const bool whole = body_size == reply.size;
  if (!whole) last_fragmented_reply_ = reply.call;
  if ((!whole || reply.size > ReplyFlows::small_reply) && !outbox_.awaits(reply.call)) {
    check_size(reply.size, {});
    arrivals_.emplace_back();  // It counts as late, and its bytes are skipped.
    return;
  }
  Assembly& assembly = whole ? whole_reply_ : replies_[reply.call];
  check_size(reply.size, assembly);
  assembly.arrival.call = reply.call;
  begin(assembly, reply.type, reply.size);
  receive_into(assembly, body_size);
}

void FrameReceiver::begin_preface(frames::Preface preface, std::size_t body_size) {
  if (preface_) broken("a request has two prefaces");
  if (body_size > max_encoded_headers) broken("a request has {} bytes of headers", body_size);
  preface_.emplace(Assembly()).arrival.opens_stream = preface.opens_stream;
  if (body_size == 0) return;
  begin(*preface_, 0, body_size);
  receive_into(*preface_, body_size);
}

void FrameReceiver::begin_item(const frames::Item& item, std::size_t body_size) {
  check_size(item.size, whole_item_);
  if (items_.contains(item.from)) broken("an item begins inside another");
  Stream* const stream = item_run_.select(item.from);
  if (stream == nullptr) return;
  if (!stream->reader.charge(cost_of(item.size)))
    broken("it has no credit for an item of {} bytes, or has aborted the one before", item.size);
  Assembly& assembly = body_size == item.size ? whole_item_ : items_[item.from];
  assembly.item_from = item.from;
  assembly.is_download = stream->is_download;
  begin(assembly, item.type, item.size);
  if (item.size >= busy_bytes || stream->is_download) note_progress(assembly);
  receive_into(assembly, body_size);
}

void FrameReceiver::on_signal(const frames::Stream& signal, std::size_t body_size) {
  const auto half_sent = items_.find(signal.from);
  if (signal.signal == StreamSignal::more) {
    last_transfer_ = time_;
    if (half_sent != items_.end()) continue_with(half_sent->second, body_size);
  } else if (signal.signal == StreamSignal::abort) {
    items_.erase(signal.from);
    if (Stream* const stream = item_run_.select(signal.from)) stream->reader.abort_item();
  } else if (signal.signal == StreamSignal::end && half_sent != items_.end()) {
    broken("a stream ends inside an item");
  } else if (signal.signal != StreamSignal::accept || outbox_.awaits(signal.from.call)) {
    item_run_.flush();
    streams_.on_signal(signal);
  }
}

void FrameReceiver::continue_reply(CallId call, std::size_t bytes) {
  last_transfer_ = time_;
  if (const auto found = replies_.find(call); found != replies_.end()) continue_with(found->second, bytes);
}

void FrameReceiver::continue_with(Assembly& assembly, std::size_t bytes) {
  if (assembly.missing == 0) broken("a fragment belongs to no message");
  note_progress(assembly);
  receive_into(assembly, bytes);
}

void FrameReceiver::note_progress(const Assembly& assembly) {
  last_transfer_ = time_;
  if (assembly.is_download) streams_.download_progress = time_;
}

void FrameReceiver::finish(Assembly& assembly) {
  if (preface_ && &assembly == &*preface_) return;
  if (const auto from = assembly.item_from) {
    item_run_.add(*from, std::move(assembly.arrival.body));
    return void(items_.erase(*from));
  }
  const Arrival& arrival = arrivals_.emplace_back(std::move(assembly.arrival));
  if (!replies_.empty() && !arrival.credit) replies_.erase(arrival.call);
}

void FrameReceiver::begin(Assembly& assembly, std::uint64_t type, std::size_t size) {
  assembly.missing = size;
  message_bytes_ += size + message_overhead;
  ++progress_;

  auto body = Body::allocate(type, Body::Origin::network, size);
  assembly.space = body->head();
  assembly.arrival.body = std::move(body);
}

void FrameReceiver::receive_into(Assembly& assembly, std::size_t bytes) {
  if (bytes > assembly.missing) broken("a message has more bytes than it said");
  decoder_.put_body_in(assembly.space.last(assembly.missing).first(bytes));
  assembly.missing -= bytes;
  receiving_ = &assembly;
}

FrameReceiver::Lane& FrameReceiver::lane_named(std::string_view name) {
  if (last_lane_ != nullptr && last_lane_->account->lane() == name) return *last_lane_;
  auto found = lanes_.find(name);
  if (found == lanes_.end()) {
    if (name.empty() || name.size() > max_name_size) broken("an endpoint's name has {} bytes", name.size());
    const std::size_t limit = context_.options.max_lanes;
    if (lanes_.size() >= limit) settle_lanes();
    if (lanes_.size() >= limit) broken("it has messages queued for over {} endpoints (spark.rpc.maxLanes)", limit);
    const auto kept = std::make_shared<KeptAccount>();
    kept->link = link_.shared_from_this();
    kept->peer_slot = peer_slot_;
    LaneAccount& account = kept->account.emplace(context_.budget(name), link_, context_.options.window);
    found = lanes_.try_emplace(std::string(name)).first;
    account.self = found->second.account = {kept, &account};
  }
  last_lane_ = &found->second;
  return *last_lane_;
}

void FrameReceiver::note_arrivals() {
  outbox_.note(std::span(arrivals_).subspan(noted_));
  noted_ = arrivals_.size();
}

void FrameReceiver::deliver() {
  item_run_.flush();
  if (arrivals_.empty()) return;
  note_arrivals();
  context_.listener->on_arrivals(link_, arrivals_);
  arrivals_.clear();
  noted_ = 0;
}

BodySpace FrameReceiver::body_space() const {
  const std::lock_guard lock(mutex_);
  if (receiving_ == nullptr) return {};
  return {decoder_.body_space(), receiving_->arrival.body};
}

void FrameReceiver::settle() {
  const std::lock_guard lock(mutex_);
  settle_lanes();
  std::erase_if(replies_,
                [this](const auto& entry) { return &entry.second != receiving_ && !outbox_.awaits(entry.first); });
  std::erase_if(items_, [this](const auto& entry) {
    return &entry.second != receiving_ && !streams_.find(entry.first.other_end());
  });
  arrivals_.shrink_to_fit();
  item_run_.shrink();
}

void FrameReceiver::report_moving_inboxes() {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, lane] : lanes_) {
    if (lane.account->waits_for_moving_inbox()) link_.send_control({frames::Credit{name, 0}});
  }
}

std::uint64_t FrameReceiver::progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

void FrameReceiver::settle_lanes() {
  last_lane_ = nullptr;
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.account->settle(); });
}

std::optional<std::string> FrameReceiver::find_stalled_lane(TimePoint time, Duration patience, Output output) {
  const std::lock_guard lock(mutex_);
  if (message_bytes_ >= busy_bytes) {
    message_bytes_ = 0;
    last_transfer_ = time;
  }
  for (auto& [name, lane] : lanes_) {
    if (lane.assembly.missing == 0 && !lane.account->has_unspent_extension()) {
      lane.stalled_since = never;
      continue;
    }
    // The peer may not have received a newer extension yet, however long the lane has been in use.
    const std::uint64_t granted = lane.account->granted();
    if (std::exchange(lane.granted, granted) != granted) lane.stalled_since = never;
    if (lane.stalled_since == never) lane.credit_end = output.batched;
    if (lane.stalled_since == never || output.delivered < lane.credit_end) lane.stalled_since = time;
    if (time - std::max(lane.stalled_since, last_transfer_) > patience) return name;
  }
  return std::nullopt;
}

}  // namespace rpcenv
