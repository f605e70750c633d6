#include <list>
#include <thread>

#include <gmock/gmock.h>

#include "tests/support/probe.h"
#include "tests/support/proxy.h"

namespace test {
namespace {

using rpcenv::RpcAddress;
using testing::ElementsAre;

TEST(LookUp, TellsAMissingNameFromAnUnreachableEnvAndABadUrl) {
  Pair pair;
  const std::string url = "spark://nobody@" + pair.server.address()->host_port();
  EXPECT_TRUE(fails([&] { pair.client.setup_endpoint_ref(url); }, ErrorCode::not_found, {url}));
  const Port closed;
  EXPECT_TRUE(fails([&] { pair.client.setup_endpoint_ref(closed.address(), "x"); }, ErrorCode::unreachable,
                    {"connect", "refused", closed.address().host_port()}));
  EXPECT_TRUE(fails([&] { pair.client.setup_endpoint_ref("nonsense", boost::asio::use_future); },
                    ErrorCode::invalid_argument, {"nonsense"}));
}

TEST(LookUp, AnyNameWorksThroughItsUrl) {
  Pair pair;
  for (const std::string name : {"a b", "x@y/z?#%41", "größe", "under_score", ":"}) {
    Probe probe(pair.server);
    EXPECT_EQ(pair.client.setup_endpoint_ref(to_string(probe.start(name))).name(), name);
  }
}

TEST(LookUp, WithWaitForPeerTheStartOrderDoesNotMatter) {
  const Port port;
  RpcEnv client({.client_mode = true});
  auto found =
      client.setup_endpoint_ref({port.address(), "probe"}, AskOptions().wait_for_peer(), boost::asio::use_future);
  EXPECT_TRUE(fails([&] { client.ping(port.address()); }, ErrorCode::unreachable));
  RpcEnv server({.port = port.number()});
  EXPECT_THAT(client.list_endpoints(port.address()), ElementsAre());
  Probe probe(server);
  probe.start();
  EXPECT_EQ(ask_text(found.get(), "echo", "x"), "x");
}

TEST(LookUp, OwnAddressInAnySpellingIsLocal) {
  RpcEnv env;
  Probe probe(env);
  const Message<Bytes> sent = bytes("same");
  probe.on_ask("same", [&](const auto& request, const Call& call) {
    call.reply(request.body() == sent.body() ? "yes" : "a copy");
  });
  probe.start();
  for (const char* host : {"127.0.0.1", "LOCALHOST"}) {
    const RpcEndpointRef ref = env.setup_endpoint_ref(RpcAddress(host, env.address()->port()), "probe");
    EXPECT_EQ(data_of(ref.ask_sync(sent)), "yes");
  }
  EXPECT_THAT(probe->events.rest(), ElementsAre());
}

TEST(Timeouts, BeforeAConnectionNameTheStageAndTheSetting) {
  RpcEnv env({.client_mode = true, .lookup_timeout = 300ms, .shutdown_timeout = 0s});
  const auto look_up = [&](const RpcAddress& address) {
    env.setup_endpoint_ref(address, "x", AskOptions().wait_for_peer());
  };
  const Port closed;
  EXPECT_TRUE(fails([&] { look_up(closed.address()); }, ErrorCode::timeout,
                    {"300ms", "spark.rpc.lookupTimeout", "to connect", "refused"}));
  const Port silent;
  silent.listen();
  EXPECT_TRUE(
      fails([&] { look_up(silent.address()); }, ErrorCode::timeout, {"handshake", silent.address().host_port()}));
}

TEST(Timeouts, SilentHostDelaysNoOtherAndEndsAtTheConnectionTimeout) {
  Pair pair({}, {.connection_timeout = 2s});
  const Port silent;
  silent.listen();
  auto stuck = pair.client.setup_endpoint_ref({silent.address(), "x"}, boost::asio::use_future);
  EXPECT_EQ(ask_text(pair.look_up(), "echo", "x"), "x");
  EXPECT_TRUE(fails([&] { stuck.get(); }, ErrorCode::unreachable, {"handshake", "spark.rpc.io.connectionTimeout"}));
}

TEST(Timeouts, LeaveNothingPending) {
  Pair pair;
  const RpcEndpointRef ref = pair.look_up();
  Queue<ErrorCode> outcomes;
  for (const bool is_mute : {true, false}) {
    for (int i = 0; i < 10'000; ++i) {
      ref.ask(bytes(is_mute ? "keep" : "echo"), is_mute ? AskOptions(1ms) : AskOptions(1h),
              [&](const std::exception_ptr& error, const auto&) { outcomes.push(RpcError::from(error).code()); });
    }
    EXPECT_THAT(outcomes.next(10'000), testing::Each(is_mute ? ErrorCode::timeout : ErrorCode::unknown));
  }
  EXPECT_EQ(pair.client.stats().pending_asks, 0);
  EXPECT_EQ(pair.client.stats().peers.at(0).awaited_replies, 0);
}

TEST(Events, NameThePeerOnceOnEachSideAndFollowItsLastMessage) {
  Pair pair;
  Probe near(pair.client);
  near.start();
  pair.probe->on_disconnected = [&](const RpcError&) { pair.probe->numbers.push(-1); };
  const RpcEndpointRef ref = pair.look_up();
  EXPECT_EQ(near->events.next(), "connected server");
  EXPECT_EQ(near->peers.next().address(), pair.server.address());
  ref.send(number(1, 500'000));
  pair.client.shutdown();
  EXPECT_THAT(pair.probe->numbers.next(2), ElementsAre(1, -1));
  EXPECT_THAT(pair.probe->events.rest(), ElementsAre("connected client", "disconnected client: peer_stopped"));
  const std::vector<rpcenv::Peer> peers = pair.probe->peers.rest();
  EXPECT_THAT(peers, ElementsAre(pair.client.self(), pair.client.self()));
  EXPECT_FALSE(peers[0].address());
  EXPECT_EQ(peers[0].socket_address()->host(), "127.0.0.1");
}

TEST(Events, DisconnectTellsBothSidesWhyAndRefsReconnect) {
  Pair pair;
  Queue<RpcError> reasons;
  Probe near(pair.client);
  near->on_disconnected = [&](const RpcError& why) { reasons.push(why); };
  const RpcEndpointRef back = pass_to(pair.server, near.start());
  const RpcEndpointRef ref = pair.look_up();
  ask_text(ref, "echo");
  pair.server.disconnect(pair.client.self(), "misbehaving");
  EXPECT_TRUE(is_error(reasons.next(), ErrorCode::disconnected, {"misbehaving"}));
  EXPECT_TRUE(fails([&] { ask_text(back, "echo"); }, ErrorCode::unreachable, {"client mode"}));
  auto waiting = begin_ask(back, number(1), AskOptions().wait_for_peer());
  ask_text(ref, "echo");
  EXPECT_TRUE(waiting.get());
  EXPECT_THAT(pair.probe->events.rest(),
              ElementsAre("connected client", "disconnected client: disconnected", "connected client"));
}

TEST(Events, TwoEnvsThatDialEachOtherAtOnceEndWithOneConnection) {
  for (int round = 0; round < 50; ++round) {
    std::array<Pair, 2> sides;
    const std::array refs{pass_to(sides[0].server, sides[1].local), pass_to(sides[1].server, sides[0].local)};
    for (int i = 0; i < 20; ++i) refs.at(i % 2).send(number(i / 2));
    for (Pair& side : sides) EXPECT_THAT(side.probe->numbers.next(10), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
    for (const RpcEndpointRef& ref : refs) ask_text(ref, "echo");
    for (Pair& side : sides) ASSERT_THAT(side.probe->events.rest(), ElementsAre("connected server"));
  }
}

TEST(Events, RedialReplacesAConnectionThatTheServerStillBelievesIn) {
  for (int round = 0; round < 8; ++round) {  // Either id may be the higher.
    Pair pair;
    Proxy proxy(pair.port());
    const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
    proxy.cut(false);
    ASSERT_TRUE(eventually([&] { return pair.client.stats().peers.empty(); }));
    ask_text(ref, "echo");
    EXPECT_THAT(pair.probe->events.rest(), ElementsAre("connected client", "network error client",
                                                       "disconnected client: peer_lost", "connected client"));
  }
}

TEST(Refs, ToLoopbackOnAnotherMachineGoByPeerIdAlone) {
  Pair here;
  Pair there;
  // As if both servers advertised the same address, each on its own machine.
  const auto field = rpcenv::make_message<rpcenv::EndpointRef>([&](rpcenv::EndpointRef::Builder ref) {
    there.local.write_to(ref);
    ASSERT_NE(ref.getMachine(), "");
    ref.setMachine("another");
    ref.setPort(here.port());
  });
  for (RpcEnv* env : {&here.server, &here.client}) {
    const RpcEndpointRef ref = pass_to(*env, env->ref(*field));
    EXPECT_TRUE(fails([&] { ask_text(ref, "echo"); }, ErrorCode::unreachable, {"loopback", "spark.driver.host"}));
    env->ping(*there.server.address());
    ref.send(number(7));
    EXPECT_EQ(there.probe->numbers.next(), 7);
  }
}

TEST(Refs, OutliveARestartWhichIsANewPeerAndFiresAWatch) {
  const Port port;
  const RpcConf conf{.port = port.number(), .port_max_retries = 0};
  Queue<RpcError> gone;
  RpcEnv env({.client_mode = true});
  Probe watcher(env);
  watcher.start();
  std::optional<Pair> server(conf);
  const RpcEndpointRef ref = env.setup_endpoint_ref(port.address(), "probe");
  watcher.endpoint->watch(ref, [&](const RpcError& why) { gone.push(why); });
  server.reset();
  EXPECT_THAT(gone.next().code(),
              testing::AnyOf(ErrorCode::endpoint_stopped, ErrorCode::peer_stopped, ErrorCode::unreachable));
  const RpcError down = error_of([&] { ask_text(ref, "echo"); });
  EXPECT_TRUE(is_error(down, ErrorCode::unreachable));
  EXPECT_EQ(down.ran(), Ran::no);

  server.emplace(conf);
  EXPECT_EQ(ask_text(ref, "echo", "again"), "again");
  EXPECT_NE(ref, server->local);
  EXPECT_TRUE(ref.is_hosted_by(server->server.self()));
  const std::vector<rpcenv::Peer> peers = watcher->peers.next(3);
  EXPECT_TRUE(peers[0] == peers[1] && peers[1] != peers[2]);
  watcher.endpoint->watch(ref, [&](const RpcError& why) { gone.push(why); });
  EXPECT_TRUE(is_error(gone.next(), ErrorCode::peer_lost, {"restarted"}));
}

TEST(Refs, ForwardedToAThirdEnvReachTheirOwnHost) {
  const Port inner;
  const Proxy mapping(inner.number());
  Pair host({.port = inner.number(), .advertised_port = mapping.address().port()});
  EXPECT_EQ(host.server.address(), mapping.address());
  Pair forwarder;
  Pair third;
  const RpcEndpointRef looked_up = forwarder.server.setup_endpoint_ref(inner.address(), "probe");
  EXPECT_EQ(looked_up.address(), inner.address());
  const RpcEndpointRef forwarded = pass_to(third.server, looked_up);
  EXPECT_EQ(forwarded.address(), mapping.address());
  forwarded.send(number(3));
  EXPECT_EQ(host.probe->numbers.next(), 3);

  // One with no address must not be taken for the endpoint of that name here.
  Probe hidden(host.client);
  EXPECT_TRUE(fails([&] { ask_text(pass_to(third.server, hidden.start()), "echo"); }, ErrorCode::unreachable));
  EXPECT_TRUE(fails([&] { third.server.ref({}); }, ErrorCode::invalid_argument, {"write_to"}));
  EXPECT_TRUE(fails([] { RpcEndpointRef().send(number(1)); }, ErrorCode::invalid_argument));
}

TEST(Refs, FailedDialMakesDeadLettersAndRaisesNoEvent) {
  Queue<rpcenv::DeadLetter> letters;
  RpcEnv env;
  env.on_dead_letter([&](const rpcenv::DeadLetter& letter) { letters.push(letter); });
  Probe probe(env);
  const RpcEndpointRef own = probe.start();
  const Port port;
  const RpcEndpointRef gone = pass_to(env, Pair({.port = port.number()}).local);
  gone.send(number(5));
  EXPECT_TRUE(is_error(letters.next().reason, ErrorCode::unreachable, {"refused"}));
  ask_text(own, "echo");
  EXPECT_THAT(probe->events.rest(), ElementsAre());
}

TEST(Cuts, AtAnyByteDecideTheAskOnceAndRunItAtMostOnce) {
  Pair pair;
  Proxy proxy(pair.port());
  const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
  Probe counter(pair.server);
  counter.on_ask("count", [&](const auto&, const Call& call) {
    counter->numbers.push(1);
    call.reply("counted");
  });
  const RpcEndpointRef counted = pass_to(pair.client, counter.start("counter"));
  std::size_t replies_cut = 0;
  for (const auto direction : {Proxy::to_server, Proxy::to_client}) {
    // Until the cut comes too late for the ask.
    for (std::size_t offset = 0;; ++offset) {
      ask_text(ref, "echo", "", AskOptions().wait_for_peer());
      proxy.cut_after(direction, offset);
      const RpcError error = error_of([&] { ask_text(counted, "count"); });
      if (error.code() == ErrorCode::unknown) break;
      ASSERT_TRUE(is_error(error, ErrorCode::peer_lost));
      ASSERT_EQ(error.ran(), Ran::maybe);
      replies_cut += direction == Proxy::to_client ? 1 : 0;
    }
    proxy.cut_after(direction, SIZE_MAX);
  }
  EXPECT_GT(replies_cut, 40);
  EXPECT_EQ(counter->numbers.rest().size(), replies_cut + 2);
}

TEST(Liveness, SilentPeerIsLostOnceAndShutdownDoesNotWaitForIt) {
  Pair pair({}, {.liveness_timeout = 500ms, .shutdown_timeout = 1h});
  Probe near(pair.client);
  near.start();
  Proxy proxy(pair.port());
  const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
  proxy.stall(Proxy::to_client);
  EXPECT_TRUE(
      fails([&] { ask_text(ref, "echo"); }, ErrorCode::peer_lost, {"silent for 500ms", "spark.rpc.livenessTimeout"}));
  EXPECT_THAT(near->events.next(3),
              ElementsAre("connected server", "network error server", "disconnected server: peer_lost"));
  ref.send(number(1));
  pair.client.shutdown();
  pair.client.await_termination();
  EXPECT_THAT(pair.client.stats().dead_letters, ElementsAre(testing::Pair(ErrorCode::peer_lost, 1)));
}

TEST(Liveness, ASlowTransferIsNotTakenForDeath) {
  Pair pair({.liveness_timeout = 1s}, {.liveness_timeout = 1s});
  Proxy proxy(pair.port());
  const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");

  proxy.throttle(Proxy::to_server, 50ms);
  ref.send(number(1, 1'000'000));
  EXPECT_EQ(pair.probe->numbers.next(), 1);
  EXPECT_THAT(pair.probe->events.rest(), ElementsAre("connected client"));
}

TEST(Peers, CountOnceTowardsTheLimitHoweverManyEndpointsTheyUse) {
  Pair pair({.max_peers = 2});
  Probe second(pair.server);
  ask_text(pair.look_up(), "echo");
  ask_text(pass_to(pair.client, second.start("second")), "echo");
  RpcEnv other({.client_mode = true});
  EXPECT_EQ(other.ping(*pair.server.address()).peer, pair.server.self());
  EXPECT_TRUE(
      fails([&] { RpcEnv({.client_mode = true}).ping(*pair.server.address()); }, ErrorCode::overloaded, {"maxPeers"}));
}

TEST(Peers, OnSeveralIoThreadsKeepTheirOrderThroughCrossedDials) {
  constexpr int envs = 5;
  constexpr std::int64_t messages = 300;
  std::list<RpcEnv> mesh;
  std::list<Probe> probes;
  std::vector<RpcEndpointRef> refs;
  refs.reserve(envs);
  for (int i = 0; i < envs; ++i)
    refs.push_back(probes.emplace_back(mesh.emplace_back(RpcConf{.io_threads = 3})).start());
  std::vector<std::jthread> senders;
  for (RpcEnv& env : mesh) {
    senders.emplace_back([&, first = messages * std::ssize(senders)] {
      for (std::int64_t i = 0; i < messages; ++i) {
        for (const RpcEndpointRef& ref : refs)
          pass_to(env, ref).send_sync(number(first + i, i % 50 == 0 ? 400'000 : 0));
      }
    });
  }
  for (const Probe& probe : probes) {
    std::array<std::int64_t, envs> next{};
    for (const std::int64_t value : probe->numbers.next(envs * messages))
      ASSERT_EQ(value % messages, next.at(value / messages)++);
    EXPECT_EQ(probe->events.rest().size(), envs - 1);
  }
}

TEST(Hello, DifferentClusterNamesRefuseEachOtherEvenWithWaitForPeer) {
  Pair pair({.cluster_name = "old"}, {.cluster_name = "new"});
  EXPECT_TRUE(fails([&] { pair.look_up(AskOptions().wait_for_peer()); }, ErrorCode::refused,
                    {"'old'", "'new'", "spark.rpc.clusterName"}));
  EXPECT_THAT(pair.probe->events.rest(), ElementsAre());
}

TEST(Hello, TheLowerOfTwoSizeLimitsHolds) {
  Pair small_server({.max_message_size_mib = 1});
  EXPECT_TRUE(fails([&] { pass_to(small_server.client, small_server.local).ask_sync(number(1, 2 << 20)); },
                    ErrorCode::too_large, {"'server'"}));
  EXPECT_TRUE(fails([&] { small_server.look_up().send(number(1, 2 << 20)); }, ErrorCode::too_large, {"1048576"}));
  Pair small_client({}, {.max_message_size_mib = 1});
  auto reply = begin_ask(small_client.look_up(), bytes("keep"));
  small_client.probe->kept.next().reply(std::string(2 << 20, 'x'));
  const RpcError error = failure_of(reply);
  EXPECT_TRUE(is_error(error, ErrorCode::too_large, {"asker's env"}));
  EXPECT_EQ(error.ran(), Ran::yes);
}

}  // namespace
}  // namespace test
