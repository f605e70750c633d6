#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"
#include "tests/support/streamer.h"

namespace test {
namespace {

using Stream = rpcenv::RpcStream<Series>;
constexpr std::int64_t endless = 1'000'000'000;
constexpr std::size_t first_window = 16 << 10;

/// Registers a streamer in `env`.
struct StreamService {
  explicit StreamService(RpcEnv& env) : endpoint(std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env)) {}

  const std::shared_ptr<rpcenv::RpcEndpoint> endpoint;
  const Streamer streamer{*endpoint};
  const RpcEndpointRef own = endpoint->env().setup_endpoint("streamer", endpoint);
};

class Streams : public Simulated {
 protected:
  const StreamService service{server};
  const Streamer& streamer = service.streamer;
  const RpcEndpointRef ref = pass_to(client, service.own);
};

/// One stream with items both ways, of which some are sent in parts, that a fault befalls.
class Trial {
 public:
  enum class Fault : std::uint8_t { cut, partition, crash, shutdown, stop, disconnect, cancel, count };

  /// Returns whether the stream was over before that step.
  bool run(Fault fault, int step) {
    cluster_.set_link(server_, client_, {1ms, 50'000'000});
    const Stream stream = pass_to(client_, service_.own).open_stream(series(items, padding));
    for (int value = 0; value < items; ++value)
      stream.write(input(value, value % 2 == 0 ? padding : 0), [](const std::exception_ptr& /*error*/) {});
    stream.end_writes();
    read_on(stream);
    cluster_.run_until([&] { return step-- == 0 || has_ended_; });
    const bool was_over = has_ended_;
    cause(fault, stream);
    cluster_.run_until([&] { return has_ended_; }, 3min);
    cluster_.run_for(1min);

    const Streamer& handler = service_.streamer;
    EXPECT_TRUE(error_ || read_ == items) << "the outputs end after " << read_;
    EXPECT_TRUE(handler->ends_read == 0 || handler->read == items) << "the inputs end after " << handler->read;
    EXPECT_TRUE(error_ || handler->ends_read == 1);
    EXPECT_TRUE(!error_ || error_->ran() != Ran::no || handler->started == 0) << error_->what();
    EXPECT_TRUE(fault == Fault::crash || handler->started == handler->ends_read + std::ssize(handler->failures.rest()))
        << "the handler still waits";
    return was_over;
  }

 private:
  static constexpr int items = 3;
  static constexpr std::uint32_t padding = 300'000;

  void read_on(const Stream& stream) {
    stream.read([this, stream](const std::exception_ptr& error, const Message<Series::Output>& item) {
      if (error) error_ = RpcError::from(error);
      has_ended_ = !item;
      if (has_ended_) return;
      EXPECT_EQ(item->getPadding().size(), read_ % 2 * padding);
      EXPECT_EQ(item->getValue(), read_++);
      read_on(stream);
    });
  }

  void cause(Fault fault, const Stream& stream) {
    switch (fault) {
      case Fault::cut:
        return cluster_.cut(server_, client_);
      case Fault::partition:
        return cluster_.partition(server_, client_);
      case Fault::crash:
        return cluster_.crash(server_);
      case Fault::shutdown:
        return server_.shutdown();
      case Fault::stop:
        return service_.endpoint->stop();
      case Fault::disconnect:
        return server_.disconnect(client_.self(), "as planned");
      default:
        stream.cancel();
    }
  }

  std::int64_t read_ = 0;
  bool has_ended_ = false;
  std::optional<RpcError> error_;
  sim::Cluster cluster_{1, {.logs_warnings = false}};
  RpcEnv& server_ = cluster_.start({.name = "server", .host = "server"});
  RpcEnv& client_ = cluster_.start({.name = "client", .client_mode = true});
  const StreamService service_{server_};
};

class StreamFault : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Each, StreamFault, testing::Range(0, static_cast<int>(Trial::Fault::count)));

TEST_P(StreamFault, AtEveryStepEachReaderGetsAPrefixAndAnErrorOrEverything) {
  int step = 0;
  for (; !Trial().run(static_cast<Trial::Fault>(GetParam()), step); ++step)
    ASSERT_FALSE(HasFailure()) << "at step " << step;
  EXPECT_GT(step, 50);
}

TEST(StreamFaults, ManyAtOnceUnderRandomOnesHaveNoGapAndDoNotStall) {
  const auto scenario = [](sim::Cluster& cluster) {
    const RpcConf conf{.name = "server",
                       .host = "server",
                       .port = 1,
                       .liveness_timeout = 3s,
                       .max_streams_size = std::size_t{1024} << cluster.random(12)};
    RpcEnv& server = cluster.start(conf, [](RpcEnv& env) {
      const auto endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
      endpoint->every(1h, [streamer = Streamer(*endpoint)] {});  // This keeps its record.
      env.setup_endpoint("streamer", endpoint);
    });
    RpcEnv& client = cluster.start(
        {.name = "client", .client_mode = true, .liveness_timeout = 3s, .max_streams_size = conf.max_streams_size});
    const RpcEndpointRef ref = client.setup_endpoint_ref(*server.address(), "streamer");
    const auto read_some = [&](bool may_fail) {
      constexpr int count = 12;
      std::vector<std::pair<Stream, std::int64_t>> open(6);
      for (auto& entry : open)
        (entry = {ref.open_stream(series(count, 100U << cluster.random(13))), 0}).first.end_writes();
      while (!open.empty()) {
        const auto chosen = open.begin() + static_cast<std::ptrdiff_t>(cluster.random(open.size()));
        auto& [stream, read] = *chosen;
        cluster.run_for(cluster.random(20) == 0 ? 2s : 1ms);
        try {
          if (const auto item = stream.read_sync()) {
            EXPECT_EQ(item->getValue(), read++);
            continue;
          }
          EXPECT_EQ(read, count);
        } catch (const RpcError& error) {
          EXPECT_TRUE(may_fail && (error.is_transient() || error.code() == ErrorCode::not_found)) << error.what();
        }
        open.erase(chosen);
      }
    };
    cluster.start_random_faults({.interval = 2s, .longest = 5s});
    read_some(true);
    cluster.stop_random_faults();
    cluster.run_for(10s);
    read_some(false);
  };
  sim::run_seeds(scenario, {.count = 40, .has_failed = HasFailure});
}

TEST_F(Streams, AStalledReaderStopsItsWriterAndNobodyElse) {
  constexpr std::uint32_t size = 1 << 20;
  std::vector<Stream> stalled(8);
  for (Stream& stream : stalled) {
    stream = ref.open_stream(series(endless, size));
    for (int i = 0; i < 20; ++i) stream.read_sync();
  }
  cluster.run_for(10min);
  EXPECT_LE((streamer->written - 8L * 20) / 2 * size, RpcConf().max_streams_size + 8UL * size);

  const auto start = cluster.now();
  const Stream another = ref.open_stream(series(2, 100 * size));
  another.end_writes();
  std::int64_t read = 0;
  read_series(another, read);
  EXPECT_EQ(read, 2);
  EXPECT_EQ(ask_text(remote, "echo", "too"), "too");
  EXPECT_LT(cluster.now() - start, 1s);
  EXPECT_EQ(stalled[0].read_sync()->getValue(), 20);
}

TEST_F(Streams, AtTheDefaultLimitTheirItemsAreBoundedAndANewOneIsRefused) {
  constexpr std::uint32_t size = 9000;
  const RpcConf defaults;
  std::vector<Stream> open(defaults.max_streams);
  for (Stream& stream : open) stream = ref.open_stream(series(endless, size));
  cluster.run_for(1s);
  EXPECT_EQ(streamer->started, defaults.max_streams);
  EXPECT_LE((streamer->written - defaults.max_streams) / 2 * size,
            open.size() * first_window + defaults.max_streams_size);

  const RpcError error = error_of([&] { ref.open_stream(series(1)).read_sync(); });
  EXPECT_TRUE(is_error(error, ErrorCode::overloaded, {"spark.rpc.maxStreams"}));
  EXPECT_EQ(error.ran(), Ran::no);
  open.pop_back();
  cluster.run_for(1ms);
  EXPECT_TRUE(ref.open_stream(series(1)).read_sync());
}

TEST_F(Streams, ReadersThatWaitAtABlockedEndpointAreBoundedAndHoldUpNoOther) {
  const auto blocked = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(server);
  int read = 0;
  blocked->receive_stream("upload", [&](Message<Bytes> /*request*/, StreamCall call) -> boost::asio::awaitable<void> {
    const auto item = co_await call.read(boost::asio::use_awaitable);
    if (read++ == 0) server.sleep_sync(1min);
    call.reply();
  });
  const RpcEndpointRef uploads = pass_to(client, server.setup_endpoint("uploads", blocked));
  std::vector<rpcenv::RpcStream<Bytes>> streams(20);
  for (auto& stream : streams) stream = uploads.open_stream(bytes("upload"));
  cluster.run_for(1s);
  const auto item = bytes("", std::string(16 * mib, 'x'));
  for (const auto& stream : streams) stream.write(item, [](const std::exception_ptr& /*error*/) {});
  cluster.run_for(10s);
  EXPECT_LE(server.stats().bytes_received, RpcConf().max_streams_size + 3 * item.size());

  const Stream other = ref.open_stream(series(0));
  other.write_sync(input(0, 40 * mib));
  EXPECT_EQ(other.finish_sync()->getInputs(), 1);
  EXPECT_EQ(read, 1);
  for (const auto& stream : streams) stream.finish_sync();
  EXPECT_EQ(read, 20);
}

TEST_F(Streams, AWriterQueuesNoMoreThanItsOwnLimitWhateverCreditItGets) {
  RpcEnv& generous = cluster.start({.max_streams_size = 1024 * mib});
  RpcEnv& modest = cluster.start({.max_streams_size = mib});
  const StreamService source(modest);
  const Stream stream = pass_to(generous, source.own).open_stream(series(endless, 100'000));
  cluster.set_link(modest, generous, {100ms, 10 * mib});
  for (std::int64_t read = 0; read < 2000; ++read) {
    stream.read_sync();
    // The rest may be on the link, and in the socket.
    ASSERT_LE((source.streamer->written - read) / 2 * 100'000, 8 * mib);
  }
}

TEST_F(Streams, TheirRepliesAreBoundedAsThoseOfAsksAre) {
  for (const bool has_unsent_item : {false, true}) {
    RpcEnv& modest = cluster.start({.max_replies_size = mib});
    const StreamService source(modest);
    std::vector<rpcenv::RpcStream<Bytes>> streams(40);
    for (auto& stream : streams) stream = pass_to(client, source.own).open_stream(bytes("drive"));
    cluster.run_for(1s);
    cluster.set_link(modest, client, {1ms, 10 * mib});
    for (const StreamCall& call : source.streamer->kept.next(40)) {
      if (has_unsent_item) call.write_sync(std::string(15'000, 'x'));
      call.reply(std::string(mib, 'x'));
    }
    const auto is_refused = [](const auto& stream) {
      return error_of([&] { stream.finish_sync(); }).code() == ErrorCode::overloaded;
    };
    EXPECT_GE(std::ranges::count_if(streams, is_refused), 20) << has_unsent_item;
  }
}

class Echo : public Simulated {
 protected:
  Echo() {
    const auto echo = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(server);
    echo->receive_stream("echo", [](const auto& /*request*/, const StreamCall& call) {
      while (const auto item = call.read_sync()) call.write_sync(item);
      call.reply();
    });
    stream = pass_to(client, server.setup_endpoint("echo", echo)).open_stream(bytes("echo"));
  }

  const Message<Bytes> block = bytes("", std::string(100'000, 'x'));
  rpcenv::RpcStream<Bytes> stream;
};

TEST_F(Echo, WritingBeforeReadingWorksUpToTheLimit) {
  for (int i = 0; i < 600; ++i) stream.write_sync(block);
  stream.end_writes();
  int read = 0;
  while (stream.read_sync()) ++read;
  EXPECT_EQ(read, 600);
}

TEST_F(Echo, WritingPastTheLimitWithNoReaderFails) {
  const auto write_all = [&] {
    for (int i = 0; i < 2000; ++i) stream.write_sync(block);
  };
  EXPECT_TRUE(fails(write_all, ErrorCode::would_deadlock, {"spark.rpc.streams.maxSize"}));
  EXPECT_LT(elapsed(), 5s);
}

TEST_F(Echo, AReaderThatPausesIsNoDeadlock) {
  int failures = 0;
  for (int i = 0; i < 2000; ++i)
    stream.write(block, [&](const std::exception_ptr& error) { failures += error ? 1 : 0; });
  stream.end_writes();
  for (int i = 0; i < 2000; ++i) {
    ASSERT_TRUE(stream.read_sync());
    if (i < 5) cluster.run_for(1min);
  }
  EXPECT_EQ(failures, 0);
}

TEST_F(Streams, OneThatIsDroppedAfterItsEndLosesNoItemEvenIfItsEnvThenEnds) {
  for (const bool is_local : {true, false}) {
    std::optional<StreamCall> handler;
    {
      const auto stream = (is_local ? service.own : ref).open_stream(bytes("drive"));
      cluster.run_for(1s);
      handler = streamer->kept.next();
      for (int i = 0; i < 10; ++i) stream.write_sync(std::to_string(i));
      stream.end_writes();
    }
    if (!is_local) client.shutdown();
    cluster.run_for(1s);
    for (int i = 0; i < 10; ++i) {
      EXPECT_EQ(data_of(handler->read_sync()), std::to_string(i));
      handler->write_sync(std::string(100'000, 'x'));
    }
    EXPECT_FALSE(handler->read_sync());
    EXPECT_FALSE(handler->is_cancelled());
    EXPECT_TRUE(fails([&] { handler->write_sync("to nobody"); }, ErrorCode::cancelled, {"dropped"}));
  }
}

TEST_F(Streams, DroppingOneStillEndsEndlessOutputs) {
  for (const int inputs : {0, 1}) {
    {
      const Stream stream = ref.open_stream(series(endless));
      if (inputs > 0) stream.write_sync(input(0));
      stream.end_writes();
      stream.read_sync();
    }
    cluster.run_for(1s);
    EXPECT_EQ(streamer->failures.rest().size(), inputs + 1);
  }
}

TEST_F(Streams, TheAskTimeoutBoundsOnlyTheOpeningAndAnOwnOneTheWhole) {
  const Stream patient = ref.open_stream(series(1));
  const Stream bounded = ref.open_stream(series(0), 5min);
  EXPECT_TRUE(fails([&] { bounded.read_sync(); }, ErrorCode::timeout));
  EXPECT_EQ(elapsed(), 5min);
  cluster.run_for(30min);
  EXPECT_TRUE(patient.read_sync());
  EXPECT_EQ(streamer->failures.rest().size(), 1);

  service.endpoint->executor().execute([&] { server.sleep_sync(10min); });
  EXPECT_TRUE(fails([&] { ref.open_stream(series(1)).read_sync(); }, ErrorCode::timeout, {"spark.rpc.askTimeout"}));
  EXPECT_EQ(elapsed(), 37min);
}

TEST_F(Streams, ALostPeerEndsOneAtBothEndsAndItDoesNotMoveToTheNextConnection) {
  const Stream stream = ref.open_stream(series(0));
  stream.write_sync(input(0));
  cluster.run_for(1s);
  cluster.cut(server, client);
  EXPECT_TRUE(fails([&] { stream.read_sync(); }, ErrorCode::peer_lost));
  EXPECT_EQ(ask_text(remote, "echo", "again"), "again");
  EXPECT_TRUE(fails([&] { stream.write_sync(input(1)); }, ErrorCode::peer_lost));
  EXPECT_TRUE(is_error(streamer->failures.rest().at(0), ErrorCode::peer_lost));
}

TEST_F(Streams, OneEndsWithTheEndpointThatOpenedIt) {
  Stream stream;
  const RpcEndpointRef opener = serve(client, "open", [&](const Call& call) {
    stream = ref.open_stream(series(0));
    call.reply();
  });
  ask_text(opener, "open");
  cluster.run_for(1s);
  client.stop(opener);
  cluster.run_for(1s);
  EXPECT_TRUE(is_error(streamer->failures.rest().at(0), ErrorCode::cancelled));
  EXPECT_TRUE(fails([&] { stream.read_sync(); }, ErrorCode::cancelled, {"stopped"}));
}

TEST_F(Streams, TheWindowGrowsToFillALongLink) {
  cluster.set_link(server, client, {.delay = 50ms});
  const Stream stream = ref.open_stream(series(2L * 2048, 64 << 10));
  stream.end_writes();
  std::int64_t read = 0;
  read_series(stream, read);
  EXPECT_LT(elapsed(), 3s) << "for 128 MiB, which the first window would carry in 800 s";
}

}  // namespace
}  // namespace test
