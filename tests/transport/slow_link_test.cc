// Two peer tables on a fake clock, joined by a link of any speed.
#include <array>
#include <deque>

#include <gmock/gmock.h>

#include "transport/peers/peer_table.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kib = 1024;
constexpr Duration step = 10ms;

BodyPtr body_of(std::size_t size) {
  auto body = Body::allocate(1, Body::Origin::built, size);
  std::ranges::fill(body->head(), std::byte{});
  return body;
}

struct End final : TransportListener, PeerTableOwner, Channel {
  void on_arrivals(Link& /*link*/, std::span<Arrival> arrivals) override {
    for (Arrival& arrival : arrivals) inbox.push_back(std::move(arrival));
  }
  void on_admitted(CallId /*call*/) override {}
  std::shared_ptr<Stream> on_stream_accepted(CallId /*call*/) override { return nullptr; }
  void on_undelivered(std::string_view /*lane*/, Outgoing message, const RpcError& /*why*/,
                      Reservation /*charge*/) override {
    undelivered.push_back(message.body ? message.body->size() : 0);
  }
  void on_connected(const Peer& /*peer*/) override {}
  void on_disconnected(const Peer& /*peer*/, const RpcError& why) override { losses.emplace_back(why.what()); }
  void on_warning(const std::string& /*text*/) override {}
  void dial(const RpcAddress& /*address*/) override {}
  void wake_at(TimePoint /*time*/) override {}
  void on_drained() override {}
  void flush(Flush /*how*/) noexcept override {}
  void abort() noexcept override {}
  std::uint64_t bytes_delivered() override { return written; }

  void write_to(End& other, std::size_t most) {
    for (std::array<ByteView, 1> piece; most > 0 && (!batch.empty() || session->take(batch));) {
      batch.peek(piece);
      const ByteView bytes = piece[0].first(std::min(most, piece[0].size()));
      other.session->receive(bytes);
      batch.consume(bytes.size());
      written += bytes.size();
      most -= bytes.size();
    }
  }

  void send(std::size_t size, CallId call = 0) {
    const Outgoing::Kind kind = call == 0 ? Outgoing::Kind::send : Outgoing::Kind::ask;
    EXPECT_TRUE(table->send(route, {.body = body_of(size), .kind = kind, .call = call}, Flush::posted));
  }

  std::shared_ptr<InboxBudget> budget;
  std::optional<PeerTable> table;
  std::shared_ptr<Session> session;
  RoutePtr route;
  WriteBatch batch;
  std::uint64_t written = 0;
  std::size_t bytes_per_second = SIZE_MAX;
  std::deque<Arrival> inbox;
  std::vector<std::size_t> undelivered;
  std::vector<std::string> losses;
};

class SlowLink : public testing::Test {
 protected:
  SlowLink() {
    for (const std::uint64_t id : {1U, 2U}) {
      const std::shared_ptr<End>& end = id == 1 ? near : far;
      const TransportOptions options{.id = PeerId{id},
                                     .max_message_size = 128 * kib * kib,
                                     .inbox_limit = 32 * kib * kib,
                                     .outbox_limit = 64 * kib * kib,
                                     .reply_limit = 64 * kib * kib,
                                     .max_peers = 2,
                                     .max_lanes = 16,
                                     .max_handshakes = 2,
                                     .liveness_timeout = 3s,
                                     .connection_timeout = 3s};
      const auto context = std::make_shared<TransportContext>(options, end, [this] { return time; });
      (end->budget = context->budget("lane"))->on_registered(options.inbox_limit);
      end->session = end->table.emplace(context, *end).attach(end, std::nullopt, std::nullopt);
      end->route = std::make_shared<Route>("lane", PeerId{3 - id}, std::nullopt);
    }
    run_for(100ms);
  }

  ~SlowLink() override {
    for (End* end : {near.get(), far.get()}) {
      close(*end);
      end->inbox.clear();
      end->route.reset();
      end->table.reset();
    }
  }

  static void close(End& end) {
    if (end.session)
      std::exchange(end.session, nullptr)->on_closed({ErrorCode::peer_lost, "closed"}, end.batch, end.written);
  }

  void run_for(Duration length) {
    for (const TimePoint end = time + length; time < end; time += step) {
      near->write_to(*far, near->bytes_per_second / (1s / step));
      far->write_to(*near, far->bytes_per_second / (1s / step));
      for (const End* side : {near.get(), far.get()}) side->session->tick();
    }
  }

  void expect_no_loss() const {
    EXPECT_THAT(near->losses, ElementsAre());
    EXPECT_THAT(far->losses, ElementsAre());
  }

  TimePoint time = TimePoint() + 1h;
  const std::shared_ptr<End> near = std::make_shared<End>();
  const std::shared_ptr<End> far = std::make_shared<End>();
};

TEST_F(SlowLink, APeerIsNotBlamedForCreditThatHasNotReachedIt) {
  near->bytes_per_second = 20 * kib;
  near->send(200 * kib);
  run_for(100ms);
  far->send(1000 * kib);
  run_for(20s);
  expect_no_loss();
  EXPECT_EQ(near->inbox.size(), 1);
}

TEST_F(SlowLink, APeerIsNotBlamedForASecondLoanThatHasNotReachedIt) {
  near->bytes_per_second = 20 * kib;
  far->bytes_per_second = 500 * kib;
  far->send(1000 * kib);
  far->send(1000 * kib);
  run_for(1500ms);
  near->send(200 * kib);  // The first loan is in use, and the second will wait 10 s behind this.
  run_for(20s);
  expect_no_loss();
  EXPECT_EQ(near->inbox.size(), 2);
}

TEST_F(SlowLink, APeerIsNotBlamedForOurCancelsWhichHoldUpNothing) {
  constexpr CallId asks = 60'000;
  for (CallId call = 1; call <= asks; ++call) near->send(8, call);
  run_for(2s);
  ASSERT_EQ(std::exchange(far->inbox, {}).size(), asks);
  run_for(100ms);
  near->bytes_per_second = 100 * kib;
  for (CallId call = 1; call <= asks; ++call) near->table->withdraw(*near->route, call);
  near->send(8);
  for (int i = 0; i < 60; ++i, run_for(100ms)) far->send(8);
  EXPECT_EQ(far->inbox.size(), 1);
  for (int i = 0; i < 400; ++i, run_for(100ms)) far->send(8);
  expect_no_loss();
  EXPECT_TRUE(far->session->is_cancelled(1) && far->session->is_cancelled(asks / 2) &&
              far->session->is_cancelled(asks));
}

TEST_F(SlowLink, APeerThatSendsAndTakesNoByteIsLost) {
  near->bytes_per_second = 0;
  near->send(8);
  // The far end must not give up first.
  for (int i = 0; i < 50; ++i, run_for(100ms)) far->session->receive({});
  EXPECT_THAT(near->losses, ElementsAre(HasSubstr("took no byte")));
}

TEST_F(SlowLink, EverySendThatIsNotWhollyWrittenIsReported) {
  const std::vector<std::size_t> sizes = {8, 5000, 16, 60'000, 100'000, 24, 600'000, 32};
  for (const std::size_t size : sizes) near->send(size);
  // As far as the last bytes of the large one, whose loan takes a round trip.
  for (; near->written < 765'000; far->write_to(*near, SIZE_MAX)) near->write_to(*far, 100);
  ASSERT_EQ(far->inbox.size(), 6);
  near->send(40);
  close(*near);
  EXPECT_THAT(near->undelivered, testing::UnorderedElementsAre(600'000, 32, 40));
}

TEST_F(SlowLink, ARouteDoesNotKeepAClosedSessionAlive) {
  near->send(8);
  const std::weak_ptr<Session> session = near->session;
  close(*near);
  EXPECT_TRUE(session.expired());
}

TEST_F(SlowLink, AnEndWithManyAsksIsReportedASliceAtATime) {
  for (CallId call = 1; call <= 10 * slice_size; ++call) near->send(8, call);
  close(*near);
  EXPECT_EQ(near->undelivered.size(), slice_size);
  for (int i = 1; i < 10; ++i) near->table->tick();
  EXPECT_EQ(near->undelivered.size(), 10 * slice_size);
}

TEST_F(SlowLink, ManyAsksForAFailedDialAreReportedASliceAtATimeAndLeaveOtherRoutesAlone) {
  near->send(8);
  const auto absent = std::make_shared<Route>("lane", PeerId{7}, RpcAddress("absent", 1));
  for (CallId call = 1; call <= 10 * slice_size; ++call) {
    near->table->send(absent, {.body = body_of(8), .kind = Outgoing::Kind::ask, .call = call}, Flush::posted);
  }
  near->table->on_dial_failed(*absent->address, {ErrorCode::unreachable, "refused"});
  EXPECT_EQ(near->undelivered.size(), slice_size);
  for (int i = 1; i < 10; ++i) near->table->tick();
  EXPECT_EQ(near->undelivered.size(), 10 * slice_size);
  EXPECT_EQ(near->route->remembered(), near->session);
}

}  // namespace
}  // namespace rpcenv
