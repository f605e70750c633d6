// A peer that sends any frames, in any order, cannot crash a session or make it hold more than its credit.
#include <array>
#include <bit>
#include <cstdlib>
#include <deque>
#include <set>

#include "serialization/frames/frame_encoder.h"
#include "tests/fuzz/input.h"
#include "transport/flow/stream_table.h"
#include "transport/peers/peer_table.h"

namespace {

using namespace rpcenv;  // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;

constexpr std::size_t window = 1024;
constexpr std::size_t max_message = 4096;
constexpr std::size_t stream_limit = 8192;

// The input, as a series of choices.
class Choices {
 public:
  explicit Choices(std::string_view input) : rest_(input) {}

  bool are_left() const { return !rest_.empty(); }
  std::string_view bytes(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint64_t below(std::uint64_t bound) {
    std::uint64_t number = 0;
    for (const char byte : bytes((std::bit_width(bound - 1) + 7) / 8))
      number = number << 8U | static_cast<unsigned char>(byte);
    return number % bound;
  }
  template <typename T>
  T one_of(std::initializer_list<T> options) {
    return std::data(options)[below(options.size())];
  }

 private:
  std::string_view rest_;
};

struct End final : Stream {
  using Stream::Stream;
  void abort(const RpcError& /*why*/) override { close(); }
};

struct Outside final : TransportListener, PeerTableOwner, Channel {
  void on_arrivals(Link& link, std::span<Arrival> arrivals) override {
    for (Arrival& arrival : arrivals) {
      if (arrival.opens_stream && !link.streams().find({arrival.call, false}))
        streams.emplace_back(std::make_shared<End>(*this))->attach(link, {arrival.call, false});
      if (arrival.credit) inbox.push_back(std::move(arrival));
    }
    std::size_t held = 0;
    for (const Arrival& request : inbox) held += request.body->size();
    if (held > 2 * (window + max_message + message_overhead)) std::abort();
  }
  void on_admitted(CallId /*call*/) override {}
  std::shared_ptr<Stream> on_stream_accepted(CallId call) override {
    if (!opened.insert(call).second) return nullptr;
    return streams.emplace_back(std::make_shared<End>(*this));
  }
  void on_undelivered(std::string_view /*lane*/, Outgoing /*message*/, const RpcError& /*why*/,
                      Reservation /*charge*/) override {}
  void on_connected(const Peer& /*peer*/) override {}
  void on_disconnected(const Peer& /*peer*/, const RpcError& /*why*/) override {}
  void on_warning(const std::string& /*text*/) override {}
  void dial(const RpcAddress& /*address*/) override {}
  void wake_at(TimePoint /*time*/) override {}
  void on_drained() override {}
  void flush(Flush /*how*/) noexcept override {}
  void abort() noexcept override {}

  std::uint64_t bytes_delivered() override { return delivered; }

  std::uint64_t delivered = 0;
  std::deque<Arrival> inbox;
  std::vector<std::shared_ptr<Stream>> streams;
  std::set<CallId> opened;
  TimePoint time = TimePoint() + 1h;
};

Frame any_frame(Choices& data) {
  const std::string_view lane = data.one_of({"a", "b", "a", ""});
  const auto call = data.below(4);
  const StreamEndId end{call, data.below(2) == 0};
  const std::size_t size = 8 * data.below(600);
  const std::size_t body = data.below(2) == 0 ? size : 8 * data.below(256);
  const std::chrono::microseconds left(data.below(2) == 0 ? 0 : data.below(UINT64_MAX));
  return data.one_of<Frame>({
      {frames::Request{lane, call, 1, size, left}, body},
      {frames::Reply{call, 1, size}, body},
      {frames::Fragment{lane}, body},
      {frames::ReplyFragment{call}, body},
      {frames::AbortReply{call}},
      {frames::Abort{lane}},
      {frames::Cancel{call}},
      {frames::Want{lane, size}},
      {frames::Credit{lane, size}},
      {frames::Return{lane, size}},
      {frames::Ping{}, body},
      {frames::Join{false, call}},
      {frames::Use{}},
      {frames::Disconnected{lane}},
      {frames::Close{CloseReason(call), lane}},
      {frames::Preface{data.below(2) == 0}, data.one_of({std::size_t{0}, body})},
      {frames::Item{end, 1, size}, body},
      {frames::Stream{end, StreamSignal(data.below(8)), size}, data.one_of({std::size_t{0}, body})},
  });
}

// What a user does with one end.
void use(Stream& stream, Choices& data) try {
  const std::size_t size = 8 + 8 * data.below(500);
  switch (data.below(5)) {
    case 0:
      stream.reader.start();
      return stream.reader.wait(1000, 0);
    case 1: {
      std::size_t held = 0;
      for (BodyPtr item; (item = stream.reader.take().value_or(nullptr));) held += item->size();
      if (held > stream_window + stream_limit + cost_of(max_message)) std::abort();
      return;
    }
    case 2:
      return stream.writer.write(Body::allocate(1, Body::Origin::built, size), size, 1001);
    case 3:
      return stream.writer.finish();
    default:
      stream.writer.fail({ErrorCode::cancelled, "by choice"}, Items::dropped);
      stream.close();
  }
} catch (const RpcError&) {
  return;
}

void feed(Session& session, const Frame& frame) {
  WriteBatch bytes;
  encode(frame, bytes);
  bytes.append(std::vector<std::byte>(frame.body_size));
  std::array<ByteView, 1> piece;
  bytes.peek(piece);
  session.receive(piece[0].first(piece[0].size() / 2));
  session.receive(piece[0].subspan(piece[0].size() / 2));
}

}  // namespace

void fuzz(std::string_view input) {
  Choices data(input);
  const auto outside = std::make_shared<Outside>();
  const TransportOptions options{.id = PeerId{5},
                                 .max_message_size = max_message,
                                 .window = window,
                                 .batch_size = 512,
                                 .outbox_limit = 8192,
                                 .reply_limit = 8192,
                                 .max_peers = 4,
                                 .max_lanes = 4,
                                 .max_handshakes = 4,
                                 .liveness_timeout = 3s,
                                 .connection_timeout = 3s,
                                 .max_streams = 4,
                                 .stream_limit = stream_limit};
  PeerTable table(std::make_shared<TransportContext>(options, outside, [&] { return outside->time; }), *outside);
  const auto session = table.attach(outside, std::nullopt, std::nullopt);
  const PeerId peer{data.one_of({9U, 1U, 5U})};
  session->receive(std::as_bytes(std::span(wire_magic)));
  feed(*session, {frames::Hello{.features = data.below(features::all + 1),
                                .id = static_cast<std::uint64_t>(peer),
                                .max_message_size = max_message,
                                .window = static_cast<std::uint32_t>(data.below(8192))}});
  const auto route = std::make_shared<Route>("a", PeerId{9}, std::nullopt);

  for (CallId next_call = 1; data.are_left();) {
    WriteBatch written;
    switch (data.below(12)) {
      case 0:
        session->take(written);
        outside->delivered += written.size();
        break;
      case 1:
        outside->time += 10ms * data.below(256);
        session->tick();
        break;
      case 2:
        if (outside->inbox.empty()) break;
        session->reply("a", outside->inbox.front().call, outside->inbox.front().body, Flush::posted,
                       ReplyMode::droppable);
        outside->inbox.pop_front();
        break;
      case 3:
        table.send(route,
                   {.body = Body::allocate(1, Body::Origin::built, 8 + 8 * data.below(500)),
                    .kind = Outgoing::Kind::ask,
                    .call = next_call++},
                   Flush::posted);
        break;
      case 4:
        table.withdraw(*route, 1 + data.below(next_call));
        break;
      case 5:
        session->receive(std::as_bytes(std::span(data.bytes(data.below(100)))));
        break;
      case 6:
        if (!outside->streams.empty()) use(*outside->streams[data.below(outside->streams.size())], data);
        break;
      default:
        feed(*session, any_frame(data));
    }
  }
  WriteBatch none;
  session->on_closed({ErrorCode::peer_lost, "the end"}, none, outside->delivered);
  outside->inbox.clear();
  for (const auto& stream : std::exchange(outside->streams, {})) stream->close();
}
