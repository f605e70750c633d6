#include <numeric>

#include <gmock/gmock.h>

#include "tests/rpcenv/pairing.h"
#include "tests/support/folder.h"

namespace test {
namespace {

using testing::ElementsAre;

TEST_P(Behaviour, SendReachesItsHandlerWithTheSender) {
  Queue<rpcenv::Peer>& senders = probe->peers;
  Queue<std::string> texts;
  probe.on_send("say", [&](const auto& message, const rpcenv::Peer& sender) {
    while (!senders.rest().empty()) senders.next();
    senders.push(sender);
    texts.push(std::string(data_of(message)));
  });
  start().send(bytes("say", "hello"));
  EXPECT_EQ(texts.next(), "hello");
  const rpcenv::Peer sender = senders.next();
  EXPECT_EQ(sender, user.self());
  EXPECT_EQ(sender.address(), user.address());
  EXPECT_EQ(sender.security(), GetParam().security);
  EXPECT_EQ(sender.subject(), GetParam().security == rpcenv::Security::certificates ? "CN=node" : "");
}

TEST_P(Behaviour, AskIsAnsweredByBlockingCallFutureAndCallback) {
  const RpcEndpointRef ref = start();
  EXPECT_EQ(ref.ask_sync(number(1))->getValue(), 1);
  EXPECT_EQ(ref.ask(number(2), boost::asio::use_future).get()->getValue(), 2);
  std::promise<std::int64_t> value;
  std::future<std::int64_t> result = value.get_future();
  ref.ask(number(3),
          [value = std::move(value)](const std::exception_ptr& error, const Message<Number::Reply>& reply) mutable {
            value.set_value(error ? -1 : reply->getValue());
          });
  EXPECT_EQ(result.get(), 3);
  EXPECT_EQ(ask_text(ref, "echo", ""), "");
}

TEST_P(Behaviour, LargeMessagesArriveWhole) {
  const RpcEndpointRef ref = start();
  for (const std::size_t size : {4095, 65'500, 65'537, 262'144, 3'000'001}) {
    const std::string data = patterned_bytes(size);
    EXPECT_TRUE(ask_text(ref, "echo", data) == data) << size;
  }
}

TEST_P(Behaviour, SendsAndAsksOfAnySizeKeepTheirOrder) {
  probe.on_ask("note", [&](const auto& request, const Call& call) {
    probe->numbers.push(std::stoi(std::string(data_of(request))));
    call.reply();
  });
  const std::array refs{start(), pass_to(user, probe.endpoint->self())};
  std::vector<std::int64_t> expected(2000);
  std::iota(expected.begin(), expected.end(), 0);
  for (const std::int64_t i : expected) {
    const RpcEndpointRef& ref = refs.at(i % 2);
    i % 3 == 0 ? void(begin_ask(ref, bytes("note", std::to_string(i))))
               : ref.send(number(i, i % 100 == 1 ? 300'000 : 0));
  }
  EXPECT_EQ(probe->numbers.next(expected.size()), expected);
}

TEST_P(Behaviour, ThreadSafeEndpointNeedsNoLock) {
  const auto count = std::make_shared<int>(0);
  probe.on_send("add", [count](const auto&, const auto&) { ++*count; });
  probe.on_ask("sum", [count](const auto&, const Call& call) { call.reply(std::to_string(*count)); });
  const RpcEndpointRef ref = start();
  std::vector<std::jthread> senders(10);
  for (std::jthread& sender : senders) {
    sender = std::jthread([&] {
      for (int i = 0; i < 1000; ++i) ref.send(bytes("add"));
    });
  }
  senders.clear();
  EXPECT_EQ(ask_text(ref, "sum"), "10000");
}

TEST_P(Behaviour, RepliesOutOfOrderFindTheirAsks) {
  const RpcEndpointRef ref = start();
  auto first = begin_ask(ref, bytes("keep"));
  auto second = begin_ask(ref, bytes("keep"));
  const std::vector<Call> calls = probe->kept.next(2);
  calls[1].reply("second");
  EXPECT_EQ(data_of(second.get().as<Bytes>()), "second");
  calls[0].reply("first");
  calls[0].reply("again");
  EXPECT_EQ(data_of(first.get().as<Bytes>()), "first");
  EXPECT_EQ(ask_text(ref, "echo", "still"), "still");
  EXPECT_EQ(user.stats().late_replies, 0);
}

TEST_P(Behaviour, ReplyEntersTheInboxBeforeALaterSend) {
  Probe asker(user);
  RpcEndpointRef back;
  probe.on_ask("register", [&](const auto&, const Call& call) {
    call.reply();
    back.send(bytes("launch"));
  });
  const RpcEndpointRef ref = start();
  int replies = 0;
  int rounds = 0;
  const auto ask = [&] { ref.ask(bytes("register"), [&](const auto&, const auto&) { ++replies; }); };
  asker.on_send("begin", [&](const auto&, const auto&) { ask(); });
  asker.on_send("launch", [&](const auto&, const auto&) {
    replies == ++rounds&& rounds < 2000 ? ask() : asker->numbers.push(replies);
  });
  const RpcEndpointRef own = asker.start("asker");
  back = pass_to(host, own);
  ask_text(ref, "echo");
  own.send(bytes("begin"));
  EXPECT_EQ(asker->numbers.next(), 2000);
}

TEST_P(Behaviour, RefInAReplyWorksAndEqualsTheOriginal) {
  probe.endpoint->receive_and_reply<Introduce>([&](const auto&, const auto& call) {
    call.reply([&](Introduce::Reply::Builder reply) { probe.endpoint->self().write_to(reply.initRef()); });
  });
  const RpcEndpointRef ref = start();
  const RpcEndpointRef returned = user.ref(ref.ask_sync(rpcenv::make_message<Introduce>())->getRef());
  EXPECT_EQ(ask_text(returned, "echo", "x"), "x");
  EXPECT_EQ(returned, ref);
  EXPECT_EQ(std::hash<RpcEndpointRef>()(returned), std::hash<RpcEndpointRef>()(ref));
  EXPECT_EQ(returned.address(), host.address());
  EXPECT_TRUE(returned.is_hosted_by(host.self()));
  EXPECT_EQ(to_string(returned),
            host.address() ? "spark://probe@" + host.address()->host_port() : "spark-client://probe");
}

TEST_P(Behaviour, MessagesWaitForOnStartAndTheBacklogRunsBeforeOnStop) {
  probe->on_start = [&] { probe->gate.pass(); };
  probe->on_stop = [&] { probe->numbers.push(probe.endpoint->self() ? -1 : 3); };
  const RpcEndpointRef ref = start();
  ref.send(number(1));
  ref.send(number(2));
  Probe witness(host, Kind::isolated_thread_safe);
  ask_text(pass_to(user, witness.start("witness")), "echo");  // So both have come.
  probe.endpoint->stop();
  EXPECT_TRUE(fails([&] { ask_text(ref, "echo"); }, ErrorCode::not_found, {"'probe'"}));
  EXPECT_THAT(probe->numbers.rest(), ElementsAre());
  probe->gate.open();
  EXPECT_THAT(probe->numbers.next(3), ElementsAre(1, 2, 3));
}

TEST_P(Behaviour, HandlerMayReplyAndThenStop) {
  probe.on_ask("quit", [&](const auto&, const Call& call) {
    call.reply("bye");
    probe.endpoint->stop();
  });
  EXPECT_EQ(ask_text(start(), "quit"), "bye");
  EXPECT_THAT(probe->life.next(2), ElementsAre("start", "stop"));
}

TEST_P(Behaviour, KeptCallIsAnsweredAfterItsEndpointHasStopped) {
  auto reply = begin_ask(start(), bytes("keep"));
  const Call call = probe->kept.next();
  host.stop(probe.endpoint->self(), boost::asio::use_future).get();
  EXPECT_THAT(probe->life.rest(), ElementsAre("start", "stop"));
  call.reply("late");
  EXPECT_EQ(data_of(reply.get().as<Bytes>()), "late");
}

TEST_P(Behaviour, OldRefReachesANewEndpointOfTheSameName) {
  const RpcEndpointRef ref = start();
  probe.endpoint->stop();
  Probe successor(host);
  successor.start();
  ref.send(number(7));
  EXPECT_EQ(successor->numbers.next(), 7);
}

TEST_P(Behaviour, WatchFiresOnceWhenTheEndpointStops) {
  const RpcEndpointRef ref = start();
  Queue<RpcError> reasons;
  {
    Probe watcher(user);
    watcher.start("watcher");
    watcher.endpoint->watch(ref, [&](const RpcError& why) { reasons.push(why); });
    ASSERT_TRUE(eventually([&] { return user.stats().pending_asks == 1; }));
    probe.endpoint->stop();
    EXPECT_TRUE(is_error(reasons.next(), ErrorCode::endpoint_stopped, {"'probe'"}));

    // The name lives again, but not the endpoint that the ref was made for.
    Probe successor(host);
    const RpcEndpointRef living = pass_to(user, successor.start());
    watcher.endpoint->watch(ref, [&](const RpcError& why) { reasons.push(why); });
    EXPECT_TRUE(is_error(reasons.next(), ErrorCode::endpoint_stopped));
    watcher.endpoint->watch(living, [&](const RpcError& why) { reasons.push(why); });
    user.stop(watcher.endpoint->self(), boost::asio::use_future).get();
  }
  EXPECT_TRUE(reasons.rest().empty());
  EXPECT_EQ(user.stats().pending_asks, 0);
}

TEST_P(Behaviour, ShutdownFlushesEverySendInOrder) {
  const RpcEndpointRef ref = start();
  std::vector<std::int64_t> expected(is_local() ? 1000 : 20'000);
  std::iota(expected.begin(), expected.end(), 0);
  for (const std::int64_t i : expected) ref.send(number(i));
  user.shutdown();
  user.await_termination();
  EXPECT_EQ(probe->numbers.next(expected.size()), expected);
  EXPECT_TRUE(user.stats().dead_letters.empty());
}

}  // namespace
}  // namespace test
