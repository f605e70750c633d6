// tests/releases has a folder for each release, whose files never change. RPCENV_RECORD=1 writes that of this one.
#include <sys/socket.h>

#include <cstring>
#include <fstream>

#include <gmock/gmock.h>

#include "tests/support/folder.h"
#include "tests/support/probe.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

namespace test {
namespace {

namespace frames = rpcenv::frames;
namespace fs = std::filesystem;
using rpcenv::RpcAddress;

constexpr std::string_view releases = RPCENV_SOURCE_DIR "/tests/releases";
constexpr std::size_t large = 300'000;  // Past the window, so it takes a loan and a fragment.

/// One side of the conversation, which each side holds with the other.
struct Speaker {
  Speaker() {
    probe.on_ask("fail", [](const auto& /*request*/, const Call& call) { call.send_failure("no", 7); });
    probe.start();
    env.file_server().add_file(folder.write("file", "content"));
  }

  void question(const RpcAddress& other) {
    const RpcEndpointRef ref = env.setup_endpoint_ref(other, "probe", patience);
    ref.send(number(1));
    EXPECT_EQ(ref.ask_sync(number(2, large), patience)->getPadding().size(), large);
    EXPECT_EQ(ask_text(ref, "echo", "text", AskOptions().header("user", "ada")), "text");
    const RpcError failure = error_of([&] { ask_text(ref, "fail"); });
    EXPECT_TRUE(is_error(failure, ErrorCode::handler_failed));
    EXPECT_EQ(std::tuple(failure.reason(), failure.application_code(), failure.ran()), std::tuple("no", 7, Ran::yes));
    EXPECT_EQ(env.ping(other).peer.name(), "speaker");
    EXPECT_EQ(env.list_endpoints(other).at(0).handlers.back().method, "fail");
    EXPECT_EQ(env.stats(other).endpoints.at(0).asks, 3);
    std::string content(16, '\0');
    content.resize(
        env.open_channel(other.to_spark_url() + "/files/file").read(std::as_writable_bytes(std::span(content))));
    EXPECT_EQ(content, "content");
  }

  Folder folder;
  RpcEnv env{{.name = "speaker"}};
  Probe probe{env};
};

std::string id_bytes(rpcenv::PeerId id) { return {reinterpret_cast<const char*>(&id), sizeof id}; }

// All that one env says as it answers the questions, then asks them, and shuts down. It gets the highest id, so that it
// is the one to send Join whoever hears it.
std::string record_conversation() {
  Speaker other;
  std::optional<Speaker> recorded(std::in_place);
  while (recorded->env.self().id < other.env.self().id) recorded.emplace();
  const std::string id = id_bytes(recorded->env.self().id);
  Proxy proxy(recorded->env.address()->port());
  proxy.record();
  other.question(proxy.address());
  recorded->question(other.env.address().value());
  recorded.reset();
  other.probe->events.next(2);
  std::string said = proxy.recorded(Proxy::to_client);
  for (std::size_t at = 0; (at = said.find(id)) != std::string::npos;) said.replace(at, id.size(), id.size(), '\xff');
  return said;
}

/// Says each recorded frame as it was, except that an answer gets the call of the ask that it now answers.
/// Returns how many of its asks failed.
int replay(Socket socket, const std::string& recording) {
  MockPeer peer(std::move(socket));
  rpcenv::FrameDecoder decoder;
  int failures = 0;
  bool awaits_reply = false;
  bool is_in_stream = false;
  rpcenv::CallId call = 0;
  for (rpcenv::ByteView input = std::as_bytes(std::span(recording)); !input.empty();) {
    const std::size_t start = recording.size() - input.size();
    const rpcenv::Frame frame = decoder.next(input).value();
    decoder.read_body(input);
    std::string said = recording.substr(start, recording.size() - input.size() - start);
    const auto* request = std::get_if<frames::Request>(&frame.kind);
    if ((request != nullptr || holds_alternative<frames::Close>(frame.kind)) && std::exchange(awaits_reply, false)) {
      failures += peer.expect<frames::Reply>().type == 0xf08d5b27c94e6a13 ? 1 : 0;
    }
    if (request != nullptr) awaits_reply = request->call != 0;
    const bool is_reply = holds_alternative<frames::Reply>(frame.kind);
    const auto* signal = std::get_if<frames::Stream>(&frame.kind);
    const bool accepts = signal != nullptr && signal->signal == rpcenv::StreamSignal::accept;
    if (accepts || (is_reply && !is_in_stream)) {
      for (call = 0; call == 0;) call = peer.expect<frames::Request>().call;
    }
    if (accepts || is_reply) is_in_stream = accepts;
    const bool is_answer = is_reply || holds_alternative<frames::ReplyFragment>(frame.kind) ||
                           holds_alternative<frames::Item>(frame.kind) || (signal != nullptr && !signal->from.is_asker);
    if (is_answer) std::memcpy(&said[24], &call, sizeof call);
    // Credit depends on timing, so the recorded side lends freely, and borrows once.
    if (holds_alternative<frames::Credit>(frame.kind) || holds_alternative<frames::Return>(frame.kind)) continue;
    peer.socket().write(said);
    if (holds_alternative<frames::Join>(frame.kind)) peer.send({frames::Credit{"probe", 2 * large}});
    if (const auto* want = std::get_if<frames::Want>(&frame.kind)) {
      while (peer.expect<frames::Credit>().bytes < want->bytes) continue;
    }
  }
  peer.socket().shut(SHUT_WR);
  peer.socket().read_to_end();
  return failures;
}

TEST(Releases, ThisOneIsRecorded) {
  const fs::path folder = fs::path(releases) / rpcenv::version();
  if (std::getenv("RPCENV_RECORD") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    fs::create_directories(folder);
    std::ofstream(folder / "conversation.bin") << record_conversation();
  }
  EXPECT_TRUE(fs::exists(folder / "conversation.bin") && fs::exists(folder / "settings.properties"));
}

TEST(Releases, EachRecordedConversationStillWorks) {
  for (const auto& release : fs::directory_iterator(releases)) {
    if (!fs::exists(release.path() / "conversation.bin")) continue;
    Speaker live;
    const Port port;
    port.listen();
    auto failures = std::async(std::launch::async,
                               [&] { return replay(port.accept(), read_file(release.path() / "conversation.bin")); });
    live.question(port.address());
    EXPECT_EQ(failures.get(), 1) << release;
    EXPECT_EQ(live.probe->numbers.next(), 1);
    EXPECT_THAT(live.probe->events.next(2),
                testing::ElementsAre("connected speaker", "disconnected speaker: peer_stopped"));
  }
}

TEST(Releases, TheSettingsOfEachStillLoadWithTheSameValues) {
  for (const auto& release : fs::directory_iterator(releases)) {
    const fs::path file = release.path() / "settings.properties";
    RpcConf conf;
    conf.load(file);
    const std::string printed = conf.to_properties();
    std::ifstream lines(file);
    for (std::string line; std::getline(lines, line);) EXPECT_THAT(printed, testing::HasSubstr(line + '\n'));
  }
}

}  // namespace
}  // namespace test
