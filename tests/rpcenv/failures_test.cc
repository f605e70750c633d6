#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <gmock/gmock.h>

#include "serialization/message/body.h"
#include "tests/rpcenv/pairing.h"

namespace test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t limit = std::size_t{4} << 20U;

TEST_P(Behaviour, SendFailureKeepsItsTextAndCodeAndSkipsOnError) {
  probe.on_ask("fail", [](const auto& request, const Call& call) { call.send_failure(data_of(request), 42); });
  const RpcEndpointRef ref = start();
  const RpcError error = error_of([&] { ask_text(ref, "fail", "no room: 100%"); });
  EXPECT_TRUE(is_error(error, ErrorCode::handler_failed, {"'probe'"}));
  EXPECT_EQ(error.reason(), "no room: 100%");
  EXPECT_EQ(error.application_code(), 42);
  EXPECT_EQ(error.ran(), Ran::yes);
  // Any text can travel, even one that is no UTF-8 or is huge.
  EXPECT_TRUE(
      fails([&] { ask_text(ref, "fail", std::string(limit / 2, '\xff')); }, ErrorCode::handler_failed, {"cut from"}));
  EXPECT_THAT(probe->life.rest(), ElementsAre("start"));
  EXPECT_THAT(user.stats().failed_asks, ElementsAre(testing::Pair(ErrorCode::handler_failed, 2)));
}

TEST_P(Behaviour, AnythingThrownFailsTheAskReachesOnErrorAndCostsNoThread) {
  probe.on_ask("int", [](const auto&, const auto&) { throw 7; });  // NOLINT(*-exception-baseclass)
  probe.on_ask("memory", [](const auto&, const auto&) { throw std::bad_alloc(); });
  probe.on_send("one way", [](const auto&, const auto&) { throw std::runtime_error("oops"); });
  probe->on_error = [] { throw std::logic_error("on_error throws too"); };
  const RpcEndpointRef ref = start();
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(fails([&] { ask_text(ref, "int"); }, ErrorCode::handler_failed));
    EXPECT_TRUE(fails([&] { ask_text(ref, "memory"); }, ErrorCode::handler_failed, {"bad_alloc"}));
  }
  ref.send(bytes("one way"));
  EXPECT_EQ(ask_text(ref, "echo", "alive"), "alive");
  EXPECT_EQ(probe->life.rest().back(), "error: oops");
  EXPECT_EQ(host.stats().endpoints.at(0).failures, 5);
}

TEST_P(Behaviour, FailedStartStopsTheEndpointAndFailsItsQueuedAsks) {
  probe->on_start = [&] {
    probe->gate.pass();
    throw std::runtime_error("no licence");
  };
  auto queued = begin_ask(start(), number(1));
  Probe witness(host, Kind::isolated_thread_safe);
  ask_text(pass_to(user, witness.start("witness")), "echo");
  probe->gate.open();
  const RpcError error = failure_of(queued);
  EXPECT_TRUE(is_error(error, ErrorCode::endpoint_stopped, {"no licence"}));
  EXPECT_EQ(error.ran(), Ran::no);
  EXPECT_THAT(probe->life.next(3), ElementsAre("start", "error: no licence", "stop"));
}

TEST_P(Behaviour, MissingHandlerFailsAnAskAndMakesADeadLetterOfASend) {
  Queue<rpcenv::DeadLetter> letters;
  host.on_dead_letter([&](const rpcenv::DeadLetter& letter) { letters.push(letter); });
  const RpcEndpointRef ref = start();
  EXPECT_TRUE(fails([&] { ask_text(ref, "dance"); }, ErrorCode::no_handler, {"'dance'", "'user'"}));
  EXPECT_TRUE(fails([&] { ref.ask_sync(rpcenv::make_message<Introduce>()); }, ErrorCode::no_handler, {"type @0x"}));
  ref.send(bytes("echo", "only asks are echoed"));
  const rpcenv::DeadLetter letter = letters.next();
  EXPECT_EQ(letter.endpoint, "probe");
  EXPECT_EQ(data_of(letter.message.as<Bytes>()), "only asks are echoed");
  EXPECT_EQ(letter.reason.code(), ErrorCode::no_handler);
  EXPECT_THAT(probe->life.next(4).back(), HasSubstr("no handler for one-way messages"));

  probe.endpoint->stop();
  ref.send(number(1));
  EXPECT_EQ(letters.next().reason.code(), ErrorCode::not_found);
  EXPECT_THAT(host.stats().dead_letters,
              ElementsAre(testing::Pair(ErrorCode::no_handler, 1), testing::Pair(ErrorCode::not_found, 1)));
}

TEST_P(Behaviour, DroppedCallContextFailsTheAskAtOnce) {
  auto reply = begin_ask(start(), bytes("keep"), std::chrono::hours::max());
  EXPECT_EQ(probe->kept.next().time_left(), std::chrono::nanoseconds::max());
  EXPECT_TRUE(is_error(failure_of(reply), ErrorCode::no_reply));
}

TEST_P(Behaviour, TimeoutNamesItsCauseAndSparesOtherAsks) {
  const RpcEndpointRef ref = start();
  auto patient = begin_ask(ref, bytes("keep"));
  const Call slow = probe->kept.next();
  auto hasty = begin_ask(ref, bytes("keep"), 300ms);
  const RpcError error = failure_of(hasty);
  EXPECT_TRUE(is_error(error, ErrorCode::timeout, {"'probe'", "300ms", "spark.rpc.askTimeout", "reply", "127.0.0.1:"}));
  EXPECT_EQ(error.ran(), Ran::maybe);
  ask_text(ref, "echo");
  for (const Call& late : probe->kept.rest()) late.reply("too late");
  slow.reply("in time");
  EXPECT_EQ(data_of(patient.get().as<Bytes>()), "in time");
  EXPECT_EQ(user.stats().late_replies, 1);
  EXPECT_LE(probe->events.rest().size(), 1);
  EXPECT_TRUE(fails([&] { ask_text(ref, "echo", "", 0s); }, ErrorCode::timeout));
  EXPECT_TRUE(fails([&] { ask_text(ref, "echo", "", -1h); }, ErrorCode::timeout));
}

TEST_P(Behaviour, HandlerSeesTheTimeLeftAndTheCancellation) {
  boost::asio::cancellation_signal abort;
  Queue<RpcError> outcomes;
  start().ask(bytes("keep"), 1h,
              boost::asio::bind_cancellation_slot(abort.slot(), [&](const std::exception_ptr& error, const auto&) {
                outcomes.push(RpcError::from(error));
              }));
  const Call call = probe->kept.next();
  EXPECT_GT(call.time_left(), 50min);
  EXPECT_LE(call.time_left(), 1h);
  EXPECT_FALSE(call.is_cancelled());
  abort.emit(boost::asio::cancellation_type::terminal);
  EXPECT_TRUE(is_error(outcomes.next(), ErrorCode::cancelled));
  EXPECT_TRUE(eventually([&] { return call.is_cancelled(); }));
  abort.emit(boost::asio::cancellation_type::terminal);
  user.shutdown();
  user.await_termination();
  EXPECT_TRUE(outcomes.rest().empty());
}

TEST_P(Behaviour, AskThatExpiresInTheInboxNeverStarts) {
  const RpcEndpointRef ref = start();
  ref.send(bytes("block"));
  EXPECT_TRUE(fails([&] { ask_text(ref, "keep", "", 20ms); }, ErrorCode::timeout));
  Probe witness(host, Kind::isolated_thread_safe);
  ask_text(pass_to(user, witness.start("witness")), "echo");  // So the host knows of it.
  probe->gate.open();
  ask_text(ref, "echo");
  EXPECT_TRUE(probe->kept.rest().empty());
}

TEST_P(Behaviour, SizeLimitHoldsToTheByteForRequestsAndReplies) {
  const auto of_size = [](std::string_view method, std::size_t size) {
    const std::size_t overhead = bytes(method, std::string(limit, 'x')).size() - limit;
    return bytes(method, std::string(size - overhead, 'x'));
  };
  probe.on_ask("size", [](const auto& request, const Call& call) { call.reply(std::to_string(request.size())); });
  probe.on_ask("make", [&](const auto& request, const Call& call) {
    call.reply(of_size("", std::stoul(std::string(data_of(request)))));
  });
  const RpcEndpointRef ref = start();
  for (const std::size_t size : {limit - 8, limit}) {
    EXPECT_EQ(data_of(ref.ask_sync(of_size("size", size))), std::to_string(size));
    EXPECT_EQ(ref.ask_sync(bytes("make", std::to_string(size))).size(), size);
  }
  const std::initializer_list<std::string_view> facts = {"4194312", "4194304", "spark.rpc.message.maxSize"};
  EXPECT_TRUE(fails([&] { ref.ask_sync(of_size("size", limit + 8)); }, ErrorCode::too_large, facts));
  EXPECT_TRUE(fails([&] { ref.send(of_size("size", limit + 8)); }, ErrorCode::too_large, facts));
  EXPECT_TRUE(fails([&] { ask_text(ref, "make", std::to_string(limit + 8)); }, ErrorCode::too_large, facts));
  EXPECT_EQ(ask_text(ref, "echo", "alive"), "alive");
  EXPECT_LE(probe->events.rest().size(), 1);
}

TEST_P(Behaviour, UnsoundOrMistypedMessagesFailOnlyTheirOwnAsk) {
  const auto garbage = [](std::uint64_t type) {
    auto body = rpcenv::Body::allocate(type, rpcenv::Body::Origin::network, 64);
    std::ranges::fill(body->head(), std::byte{0x7f});
    return Message<Bytes>(std::move(body));
  };
  probe.on_ask("garbage", [&](const auto&, const Call& call) { call.reply(garbage(capnp::typeId<Bytes>())); });
  probe.on_ask("number", [](const auto&, const Call& call) { call.reply(Message<Bytes>(number(1).body())); });
  probe.on_ask("nothing", [](const auto&, const Call& call) { call.reply(Message<Bytes>()); });
  const RpcEndpointRef ref = start();
  EXPECT_TRUE(fails([&] { ref.ask_sync(garbage(capnp::typeId<Number>())); }, ErrorCode::bad_message, {"cannot read"}));
  EXPECT_TRUE(fails([&] { ask_text(ref, "garbage"); }, ErrorCode::bad_message, {"reply cannot be read"}));
  auto future = begin_ask(ref, bytes("garbage"));
  EXPECT_TRUE(is_error(failure_of(future), ErrorCode::bad_message));
  EXPECT_TRUE(fails([&] { ask_text(ref, "number"); }, ErrorCode::bad_message, {"reply has type"}));
  EXPECT_TRUE(fails([&] { ask_text(ref, "nothing"); }, ErrorCode::handler_failed, {"empty Message"}));
  EXPECT_TRUE(fails([&] { ref.send(Message<Bytes>()); }, ErrorCode::invalid_argument));
  EXPECT_EQ(ask_text(ref, "echo", "alive"), "alive");
  EXPECT_LE(probe->events.rest().size(), 1);
}

TEST_P(Behaviour, ShutdownOfTheHostDecidesPendingCalls) {
  const RpcEndpointRef ref = start();
  auto pending = begin_ask(ref, bytes("keep"));
  const Call call = probe->kept.next();
  host.shutdown();
  EXPECT_TRUE(is_error(failure_of(pending), is_local() ? ErrorCode::env_stopped : ErrorCode::peer_stopped));
  host.await_termination();
  EXPECT_TRUE(call.is_cancelled());
  call.reply("to nobody");
}

}  // namespace
}  // namespace test
