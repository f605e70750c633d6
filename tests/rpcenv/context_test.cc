// Headers, calls within calls, and interceptors.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/rpcenv/pairing.h"
#include "tests/support/folder.h"
#include "tests/support/streamer.h"

namespace test {
namespace {

namespace asio = boost::asio;
using rpcenv::CallOutcome;
using rpcenv::Headers;
using rpcenv::InterceptedCall;
using testing::ElementsAre;

TEST_P(Behaviour, HeadersTravelWithAsksSendsAndStreams) {
  const Headers headers{{"User", "ada"}, {"user", std::string("\0\xff", 2)}, {"empty", ""}};
  const AskOptions options = AskOptions().headers(headers);
  Queue<Headers> of_sends;
  const Streamer streamer(*probe.endpoint);
  probe.endpoint->receive(
      "note", [&](const auto& /*message*/, const auto& /*sender*/, const Headers& got) { of_sends.push(got); });
  const RpcEndpointRef ref = start();

  ref.send(bytes("note"), options);
  ref.send(bytes("note"));
  ref.send_sync(bytes("note", std::string(1'000'000, 'x')), options);
  EXPECT_THAT(of_sends.next(3), ElementsAre(headers, Headers(), headers));
  const auto reply = begin_ask(ref, bytes("keep"), options);
  const Call call = probe->kept.next();
  EXPECT_EQ(call.headers(), headers);
  EXPECT_EQ(call.header("User"), "ada");
  EXPECT_EQ(call.header("absent"), std::nullopt);
  const auto stream = ref.open_stream(bytes("drive"), options);
  EXPECT_EQ(streamer->kept.next().headers(), headers);
}

TEST_P(Behaviour, HeadersUpToTheLimitPassAndOthersAreRefusedBeforeTheyAreSent) {
  const RpcEndpointRef ref = start();
  const std::string most(rpcenv::max_headers_size - 32 - 5, 'x');
  EXPECT_EQ(ask_text(ref, "echo", std::string(4'194'000, 'x'), AskOptions().header("token", most)).size(), 4'194'000);
  const AskOptions past = AskOptions().header("token", most + 'x');
  const RpcError error = error_of([&] { ask_text(ref, "echo", "", past); });
  EXPECT_TRUE(is_error(error, ErrorCode::too_large, {"8192", "token"}));
  EXPECT_EQ(error.ran(), Ran::no);
  EXPECT_TRUE(fails([&] { ref.send(number(1), past); }, ErrorCode::too_large));
  EXPECT_TRUE(fails([&] { ref.open_stream(bytes("any"), past).read_sync(); }, ErrorCode::too_large));
  for (const char* name : {"", "two words", "caf\xc3\xa9"})
    EXPECT_TRUE(fails([&] { ask_text(ref, "echo", "", AskOptions().header(name, "")); }, ErrorCode::invalid_argument,
                      {"name"}));
}

TEST_P(Behaviour, OnCancelRunsOnceForACancelledAskAndNotForAnAnsweredOne) {
  Queue<std::string> told;
  const RpcEndpointRef ref = start();
  auto answered = begin_ask(ref, bytes("keep"));
  const Call first = probe->kept.next();
  first.on_cancel([&] { told.push("answered"); });
  first.reply();
  answered.get();

  asio::cancellation_signal signal;
  ref.ask(bytes("keep"),
          asio::bind_cancellation_slot(signal.slot(), [](const auto& /*error*/, const auto& /*reply*/) {}));
  const Call second = probe->kept.next();
  second.on_cancel([&] { told.push("before"); });
  signal.emit(asio::cancellation_type::terminal);
  EXPECT_EQ(told.next(), "before");
  second.on_cancel([&] { told.push("after"); });
  EXPECT_EQ(told.next(), "after");
  ask_text(ref, "echo");
  EXPECT_THAT(told.rest(), testing::IsEmpty());
}

TEST(Context, ADeadLetterKeepsItsHeaders) {
  Queue<Headers> letters;
  Pair pair;
  pair.server.on_dead_letter([&](const rpcenv::DeadLetter& letter) { letters.push(letter.headers); });
  pair.look_up().send(bytes("unknown"), AskOptions().header("user", "ada"));
  EXPECT_EQ(letters.next(), (Headers{{"user", "ada"}}));
}

TEST(Context, OnlyTheTraceHeadersPassByThemselvesAlsoAcrossAnAwait) {
  Pair pair;
  const RpcEndpointRef back = pair.look_up();
  Probe front(pair.client);
  front.endpoint->receive_and_reply("go", [&](Message<Bytes> /*request*/, Call call) -> asio::awaitable<void> {
    co_await pair.client.sleep(1ms, asio::use_awaitable);
    call.reply(co_await back.ask(bytes("keep"), asio::use_awaitable));
  });
  const RpcEndpointRef ref = front.start();
  const Headers trace{{"traceparent", "00-1-2-01"}, {"tracestate", "a=b"}};
  const auto traced = begin_ask(ref, bytes("go"), AskOptions().headers(trace).header("password", "secret"));
  EXPECT_EQ(pair.probe->kept.next().headers(), trace);
  const auto untraced = begin_ask(ref, bytes("go"));
  EXPECT_EQ(pair.probe->kept.next().headers(), Headers());
}

TEST(Context, AnErrorSaysWhetherItIsTransient) {
  using enum ErrorCode;
  for (const ErrorCode code : {unreachable, peer_lost, peer_stopped, endpoint_stopped, timeout, overloaded, declined})
    EXPECT_TRUE(RpcError(code, "").is_transient()) << to_string(code);
  for (const ErrorCode code :
       {invalid_argument, no_handler, handler_failed, too_large, bad_message, cancelled, denied, env_stopped})
    EXPECT_FALSE(RpcError(code, "").is_transient()) << to_string(code);
}

/// Notes each call as "KIND ENDPOINT: OUTCOME", once it has ended.
rpcenv::Interceptor note_in(Queue<std::string>& calls) {
  return [&calls](InterceptedCall& call) {
    constexpr std::array kinds{"ask ", "send ", "stream "};
    call.after(
        [&calls, name = kinds.at(static_cast<std::size_t>(call.kind)) + call.endpoint](const CallOutcome& outcome) {
          calls.push(name + ": " + std::string(outcome.error ? to_string(outcome.error->code()) : "ok"));
        });
  };
}

TEST(Interceptors, SeeEveryKindOfCallAtBothEndsWithItsOutcome) {
  Queue<std::string> incoming;
  Queue<std::string> outgoing;
  const Folder folder;
  Pair pair({.interceptors = {note_in(incoming)}}, {.interceptors = {note_in(outgoing)}});
  const auto expect_seen = [&](const std::string& call) {
    EXPECT_EQ(outgoing.next(), call);
    EXPECT_EQ(incoming.next(), call);
  };
  const RpcEndpointRef ref = pair.look_up();
  expect_seen("ask endpoint-verifier: ok");
  ask_text(ref, "echo");
  expect_seen("ask probe: ok");
  begin_ask(ref, bytes("unknown")).wait();
  expect_seen("ask probe: no_handler");
  ref.send(number(1));
  expect_seen("send probe: ok");
  ref.send_sync(number(2));
  expect_seen("send probe: ok");
  pair.client.stats(*pair.server.address());
  expect_seen("ask endpoint-verifier: ok");
  pair.client.open_channel(pair.server.file_server().add_file(folder.write("file", "content")));
  expect_seen("stream rpcenv.files: ok");
}

TEST(Interceptors, RunInOrderAddHeadersAndHearTheOutcomeInReverse) {
  Queue<std::string> order;
  const auto sign = [&](const std::string& name) {
    return [&order, name](InterceptedCall& call) {
      if (call.endpoint != "probe") return;
      call.headers["path"] += name;
      call.after([&order, name](const CallOutcome& outcome) {
        order.push(name + std::string(data_of(outcome.reply.as<Bytes>())));
      });
    };
  };
  Pair pair({.interceptors = {sign("c")}}, {.interceptors = {sign("a"), sign("b")}});
  auto reply = begin_ask(pair.look_up(), bytes("keep"));
  const Call call = pair.probe->kept.next();
  EXPECT_EQ(call.header("path"), "abc");
  call.reply("!");
  Strings heard = order.next(3);
  EXPECT_EQ(std::erase(heard, "c!"), 1);
  EXPECT_THAT(heard, ElementsAre("b!", "a!"));
}

TEST(Interceptors, OneThatThrowsRefusesTheCallBeforeItRuns) {
  const auto guard = [](InterceptedCall& call) {
    if (call.endpoint != "endpoint-verifier" && call.headers["user"] != "ada") throw std::runtime_error("only for ada");
  };
  const Folder folder;
  for (const bool at_server : {true, false}) {
    Queue<ErrorCode> letters;
    const RpcConf guarded{.interceptors = {guard}};
    Pair pair(at_server ? guarded : RpcConf(), at_server ? RpcConf() : guarded);
    pair.server.on_dead_letter([&](const rpcenv::DeadLetter& letter) { letters.push(letter.reason.code()); });
    const RpcEndpointRef ref = pair.look_up();
    const RpcError error = error_of([&] { ask_text(ref, "echo"); });
    EXPECT_TRUE(is_error(error, ErrorCode::denied, {"only for ada"}));
    EXPECT_EQ(error.ran(), Ran::no);
    const RpcError of_send = error_of([&] { ref.send(number(1)); });
    EXPECT_EQ(at_server ? letters.next() : of_send.code(), ErrorCode::denied);

    const std::string uri = pair.server.file_server().add_file(folder.write("file", "content"));
    EXPECT_TRUE(fails([&] { pair.client.open_channel(uri); }, ErrorCode::denied));
    const AskOptions as_ada = AskOptions().header("user", "ada");
    EXPECT_EQ(pair.client.open_channel(uri, as_ada).size(), 7);
    ref.send(number(2), as_ada);
    EXPECT_EQ(pair.probe->numbers.next(), 2);
    EXPECT_THAT(pair.probe->life.rest(), ElementsAre("start"));
  }
}

}  // namespace
}  // namespace test
