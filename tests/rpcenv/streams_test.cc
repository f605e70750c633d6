#include <boost/asio/bind_cancellation_slot.hpp>
#include <gmock/gmock.h>

#include "serialization/base/freed_memory.h"
#include "tests/rpcenv/pairing.h"
#include "tests/support/streamer.h"
#include "tests/support/wire.h"

namespace test {
namespace {

namespace asio = boost::asio;
namespace frames = rpcenv::frames;
using rpcenv::StreamSignal;
using testing::ElementsAre;

/// Both ends of one stream of `Bytes`.
struct Ends {
  Ends(const Streamer& streamer, const RpcEndpointRef& ref)
      : asker(ref.open_stream(bytes("drive"))), handler(streamer->kept.next()) {}

  rpcenv::RpcStream<Bytes> asker;
  StreamCall handler;
};

TEST_P(Behaviour, AStreamCarriesItemsOfAllSizesBothWaysInOrderAndThenItsReply) {
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = start();
  for (const auto& [count, padding] : {std::pair(0, 0U), {1000, 64U}, {40, 70'000U}, {4, 3'000'000U}}) {
    const auto stream = ref.open_stream(series(count, padding));
    auto writes = std::async(std::launch::async, [&, count = count, padding = padding] {
      for (int value = 0; value < count; ++value) stream.write_sync(input(value, value % 2 == 0 ? padding : 0));
      stream.end_writes();
    });
    std::int64_t read = 0;
    read_series(stream, read);
    writes.get();
    EXPECT_EQ(read, count);
    EXPECT_FALSE(stream.read_sync());
    EXPECT_EQ(stream.finish_sync()->getInputs(), count);
  }
  EXPECT_THAT(probe->life.rest(), ElementsAre("start"));
}

TEST_P(Behaviour, AStreamWorksWithTokensAtBothEnds) {
  const Streamer streamer(*probe.endpoint);
  const auto [asker, handler] = Ends(streamer, start());
  auto question = handler.read(asio::use_future);
  asker.write("question", asio::use_future).get();
  EXPECT_EQ(data_of(question.get()), "question");
  auto answer = asker.read(asio::use_future);
  handler.write("", asio::use_future).get();
  EXPECT_TRUE(answer.get()) << "an item with no data is not the end";
  auto reply = asker.finish(asio::use_future);
  EXPECT_FALSE(handler.read_sync());
  handler.reply("done");
  EXPECT_EQ(data_of(reply.get()), "done");
}

TEST_P(Behaviour, AHandlersFailureFollowsItsItems) {
  const Streamer streamer(*probe.endpoint);
  const Ends ends(streamer, start());
  const std::string large(1'000'000, 'x');
  auto written = ends.handler.write(large, asio::use_future);
  ends.handler.send_failure("disk on fire", 507);
  EXPECT_EQ(data_of(ends.asker.read_sync()), large);
  const RpcError error = error_of([&] { ends.asker.read_sync(); });
  EXPECT_TRUE(is_error(error, ErrorCode::handler_failed, {"stream to", "probe", "disk on fire"}));
  EXPECT_EQ(error.application_code(), 507);
  EXPECT_TRUE(fails([&] { ends.asker.write_sync("more"); }, ErrorCode::handler_failed));
  EXPECT_TRUE(fails([&] { ends.asker.finish_sync(); }, ErrorCode::handler_failed));
}

TEST_P(Behaviour, EitherEndCancelsAStreamAndSoDoesADroppedHandle) {
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = start();
  for (const std::string_view how : {"asker", "handler", "dropped"}) {
    Ends ends(streamer, ref);
    Queue<bool> told;
    ends.handler.on_cancel([&] { told.push(true); });
    auto handler_reads = ends.handler.read(asio::use_future);
    auto asker_reads = ends.asker.read(asio::use_future);
    if (how == "asker") ends.asker.cancel();
    if (how == "handler") ends.handler.cancel();
    if (how == "dropped") ends.asker = {};
    EXPECT_TRUE(fails([&] { handler_reads.get(); }, ErrorCode::cancelled, {"stream from"})) << how;
    EXPECT_TRUE(fails([&] { asker_reads.get(); }, ErrorCode::cancelled, {"stream to"})) << how;
    EXPECT_TRUE(fails([&] { ends.handler.write_sync("late"); }, ErrorCode::cancelled)) << how;
    EXPECT_TRUE(told.next() && ends.handler.is_cancelled());
  }
}

TEST_P(Behaviour, AStopGivesUpEndlessAndIdleStreamsAtBothEnds) {
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = start();
  const auto stream = ref.open_stream(series(1'000'000'000, 1000));
  EXPECT_TRUE(stream.read_sync());
  const Ends idle(streamer, ref);
  probe.endpoint->stop();
  std::int64_t read = 1;
  EXPECT_TRUE(fails([&] { read_series(stream, read); }, ErrorCode::endpoint_stopped));
  EXPECT_TRUE(fails([&] { idle.asker.read_sync(); }, ErrorCode::endpoint_stopped));
  EXPECT_TRUE(fails([&] { idle.handler.read_sync(); }, ErrorCode::endpoint_stopped));
  EXPECT_THAT(probe->life.next(2), ElementsAre("start", "stop"));
}

TEST_P(Behaviour, AStreamThatNobodyAnswersOrHandlesSaysSo) {
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = start();
  const auto stream = ref.open_stream(bytes("drive"));
  streamer->kept.next().write_sync("only this");
  EXPECT_EQ(data_of(stream.read_sync()), "only this");
  EXPECT_TRUE(fails([&] { stream.read_sync(); }, ErrorCode::no_reply));
  EXPECT_TRUE(fails([&] { ref.open_stream(bytes("echo")).read_sync(); }, ErrorCode::no_handler, {"streams"}));
  EXPECT_TRUE(fails([&] { ask_text(ref, "drive"); }, ErrorCode::no_handler, {"open_stream"}));
}

TEST_P(Behaviour, AnItemPastTheLimitOrOfAnotherTypeFailsItsStreamOnly) {
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = start();
  const Ends ends(streamer, ref);
  EXPECT_TRUE(fails([&] { ends.handler.write_sync(std::string(5'000'000, 'x')); }, ErrorCode::too_large, {"maxSize"}));
  EXPECT_TRUE(fails([&] { ends.asker.read_sync(); }, ErrorCode::too_large));

  const rpcenv::AnyStream untyped = ref.open_stream(rpcenv::AnyMessage(series(0)));
  untyped.write_sync(number(0));
  EXPECT_TRUE(fails([&] { untyped.finish_sync(); }, ErrorCode::bad_message, {"an item cannot be read"}));
  EXPECT_EQ(ask_text(ref, "echo", "alive"), "alive");
}

TEST_P(Behaviour, ACancelledReadLosesNoItem) {
  const Streamer streamer(*probe.endpoint);
  const Ends ends(streamer, start());
  asio::cancellation_signal signal;
  Queue<RpcError> outcome;
  ends.asker.read(asio::bind_cancellation_slot(
      signal.slot(),
      [&](const std::exception_ptr& error, const auto& /*item*/) { outcome.push(RpcError::from(error)); }));
  EXPECT_TRUE(fails([&] { ends.asker.read_sync(); }, ErrorCode::invalid_argument, {"another read"}));
  signal.emit(asio::cancellation_type::terminal);
  EXPECT_TRUE(is_error(outcome.next(), ErrorCode::cancelled));
  ends.handler.write_sync("first");
  EXPECT_EQ(data_of(ends.asker.read_sync()), "first");
}

TEST_P(Behaviour, FinishSkipsUnreadItemsAndAnEarlyReplyEndsTheWrites) {
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = start();
  const auto skipped = ref.open_stream(series(200, 10'000));
  EXPECT_EQ(skipped.finish_sync()->getInputs(), 0);
  EXPECT_TRUE(fails([&] { skipped.read_sync(); }, ErrorCode::invalid_argument, {"skipped"}));

  const Ends ends(streamer, ref);
  ends.handler.reply("enough");
  EXPECT_FALSE(ends.asker.read_sync());
  EXPECT_TRUE(fails([&] { ends.asker.write_sync("more"); }, ErrorCode::cancelled, {"has replied"}));
  EXPECT_EQ(data_of(ends.asker.finish_sync()), "enough");
}

TEST(Streams, ManyThreadsOpenReadAndDropThemAtOnce) {
  Pair pair;
  Probe probe(pair.server, Kind::plain);
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = pass_to(pair.client, probe.start("streamer"));
  const auto work = [&] {
    for (int round = 0; round < 60; ++round) {
      const auto stream = ref.open_stream(series(20, 3000U * round));
      for (int value = 0; value < round % 25 && value < 20; ++value) EXPECT_EQ(stream.read_sync()->getValue(), value);
      if (round % 3 == 0) stream.finish_sync();
    }
  };
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
  EXPECT_TRUE(
      eventually([&] { return streamer->started == streamer->ends_read + std::ssize(streamer->failures.rest()); }));
}

TEST(Streams, TheirEndsCountTowardsGivingMemoryBack) {
  Pair pair;
  Probe probe(pair.server);
  const Streamer streamer(*probe.endpoint);
  const RpcEndpointRef ref = pass_to(pair.client, probe.start("streamer"));
  const std::uint64_t before = rpcenv::total_freed();
  for (int i = 0; i < 2000; ++i) ref.open_stream(series(0)).finish_sync();
  EXPECT_GT(rpcenv::total_freed() - before, 8 * mib);
}

TEST(Streams, AnEmptyOneOrAnEmptyItemIsRefused) {
  const Pair pair;
  EXPECT_TRUE(fails([] { rpcenv::AnyStream().read_sync(); }, ErrorCode::invalid_argument, {"empty stream"}));
  EXPECT_TRUE(fails([&] { pair.local.open_stream(bytes("any")).write_sync(Message<Bytes>()); },
                    ErrorCode::invalid_argument, {"empty Message"}));
}

TEST(Streams, NoItemAndNoCleanEndFollowsAnAbortedItem) {
  for (const bool has_next_item : {true, false}) {
    RpcEnv server({.shutdown_timeout = 0s});
    Probe probe(server);
    const Streamer streamer(*probe.endpoint);
    probe.start();
    MockPeer peer(server.address()->port());
    const auto item = bytes("drive");
    const std::string body = bytes_of(*item.body());
    const frames::Item head{{1, true}, item.type_id(), body.size()};
    peer.send({frames::Preface{true}});
    peer.socket().write(request_bytes("probe", 1, item.type_id(), body));
    while (peer.expect<frames::Stream>().signal != StreamSignal::credit) continue;
    peer.send({head, body.size()}, body);
    peer.send({head, 8}, body.substr(0, 8));
    peer.send({frames::Stream{{1, true}, StreamSignal::abort}});
    if (has_next_item) peer.send({head, body.size()}, body);
    peer.send({frames::Stream{{1, true}, StreamSignal::end}});
    const StreamCall call = streamer->kept.next();
    int read = 0;
    const RpcError error = error_of([&] {
      while (call.read_sync()) ++read;
    });
    EXPECT_TRUE(is_error(error, has_next_item ? ErrorCode::peer_lost : ErrorCode::bad_message));
    EXPECT_LE(read, 1);
  }
}

TEST(Streams, AWriterThatIgnoresItsCreditLosesItsConnection) {
  RpcEnv server;
  Probe probe(server);
  const Streamer streamer(*probe.endpoint);
  probe.start();
  MockPeer peer(server.address()->port());
  const auto request = bytes("drive");
  peer.send({frames::Preface{true}});
  peer.socket().write(request_bytes("probe", 1, request.type_id(), bytes_of(*request.body())));
  EXPECT_EQ(peer.expect<frames::Stream>().signal, StreamSignal::accept);
  const std::uint64_t credit = peer.expect<frames::Stream>().bytes;
  peer.send({frames::Item{{1, true}, request.type_id(), credit}});
  EXPECT_THAT(peer.expect<frames::Close>().text, testing::HasSubstr("no credit for an item"));
  EXPECT_TRUE(fails([&] { streamer->kept.next().read_sync(); }, ErrorCode::peer_lost));
}

}  // namespace
}  // namespace test
