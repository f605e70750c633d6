#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/http.h"
#include "tests/support/log.h"
#include "tests/support/probe.h"
#include "tests/support/proxy.h"
#include "tests/support/streamer.h"
#include "tests/tools/job.h"

namespace test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class ShellClient : public Job {
 protected:
  Process::Result call(const std::string& command, const std::string& arguments) const {
    return run(folder, "rpcenv " + command + ' ' + to_string(pair.local) + ' ' + arguments);
  }

  Pair pair;
  const std::string url = pair.server.address()->to_spark_url();
  const std::string schema = "--schema " RPCENV_SOURCE_DIR "/tests/support/test.capnp ";
};

TEST_F(ShellClient, EverythingPointsAtABlockedHandlerAndAFullInbox) {
  const LogCapture log;
  Pair jam({.max_inbox_size = 1024, .dispatcher_threads = 1, .slow_handler_time = 100ms, .status_port = 0});
  Probe starved(jam.server);
  starved.start("starved");
  ASSERT_EQ(starved->life.next(), "start");
  jam.look_up().send(bytes("block"));  // It takes the only shared thread.
  ASSERT_TRUE(jam.probe->gate.is_reached_by(1));
  const RpcEndpointRef flooded = jam.client.setup_endpoint_ref(*jam.server.address(), "starved");
  for (int i = 0; i < 100; ++i) flooded.send(number(i, 65536));

  EXPECT_TRUE(eventually([&] {
    return has_all(log.text(), {"'probe' has been running Bytes(block)", "'starved' has a full inbox"});
  }));
  EXPECT_TRUE(
      has_all(http_get(jam.server, "/metrics"),
              {R"(stuck{endpoint="probe"} 1)", R"(stuck{endpoint="starved"} 0)", R"(full{endpoint="starved"} 1)",
               R"(full{endpoint="probe"} 0)", R"*(oldest_running_seconds{endpoint="probe",what="Bytes(block)"})*"}));
  const std::string command = "rpcenv stats " + jam.server.address()->to_spark_url();
  for (const std::string& json : {http_get(jam.server, "/status.json"), run(folder, command + " --json").output}) {
    EXPECT_TRUE(has_all(json, {R"("probe","ownThreads":0,"isStuck":true,"isFull":false)",
                               R"("starved","ownThreads":0,"isStuck":false,"isFull":true)"}));
  }
  EXPECT_THAT(run(folder, command).output,
              ContainsRegex("RUNNING\nprobe +STUCK .*Bytes.block. for .*\nstarved +FULL "));
  const rpcenv::RunningHandler stuck = jam.server.stats().endpoints.at(0).running.at(0);
  const std::string place = fmt::format("on thread {} of process {}", stuck.thread_id, ::getpid());
  EXPECT_TRUE(has_all(run(folder, command).output, {place}) && has_all(log.text(), {place}));
  EXPECT_EQ(read_file(fmt::format("/proc/self/task/{}/comm", stuck.thread_id)), "rpcenv-shared\n");
  const rpcenv::PeerStats server = jam.client.stats().peers.at(0);
  EXPECT_EQ(server.endpoints_short_of_credit, 1);
  EXPECT_GT(server.credit_wait, 0ms);
  jam.server.on_dead_letter([](const auto& /*letter*/) {});
  jam.probe->gate.open();
}

TEST_F(ShellClient, ListsEndpointsWithTheirHandlers) {
  EXPECT_THAT(run(folder, "rpcenv ls " + url).output,
              ContainsRegex("^probe\n  send  test::Number +@0x.*\n  ask +Bytes.echo."));
  EXPECT_TRUE(
      has_all(run(folder, "rpcenv ls --json " + url).output,
              {R"({"endpoints":[{"name":"probe")", R"("kind":"ask","typeId":"0x9d42c8e07f1b35a6","method":"echo")"}));
  EXPECT_TRUE(has_all(run(folder, "rpcenv ping --json " + url).output, {R"({"name":"server",)", "roundTripSeconds"}));
}

TEST_F(ShellClient, InspectsAnEnvByTheUrlOfAnEndpoint) {
  for (const char* command : {"ping", "stats", "ls"}) EXPECT_EQ(call(command, "").status, 0) << command;
  const auto several = run(folder, "rpcenv ping " + to_string(pair.local) + ",127.0.0.1:1");
  EXPECT_TRUE(several.status == 2 && has_all(several.errors, {"one env"})) << several.errors;
}

TEST_F(ShellClient, PassesOverTheStatusPortOfASharedSettingsFileAndKeepsNamesAsText) {
  RpcEnv env({.name = "a\xc2\x9bz", .status_port = 0});
  folder.write("conf", "spark.rpc.status.port " + std::to_string(env.status_address()->port()));
  const auto result = run(folder, "rpcenv stats --properties-file conf " + env.address()->to_spark_url());
  EXPECT_THAT(result.output, HasSubstr("a\\u009bz at"));
}

TEST_F(ShellClient, AsksAndSendsBySchemaOrByMethod) {
  EXPECT_EQ(call("ask", schema + R"(--type Number '{"value": 7, "padding": [1]}')").output,
            "{\"value\":\"7\",\"padding\":[1]}\n");
  folder.write("json", "\xEF\xBB\xBF{\r\n \"value\": 8\r\n}\r\n");
  EXPECT_EQ(call("send", schema + "--type Number - < json").status, 0);
  EXPECT_EQ(pair.probe->numbers.next(), 8);
  folder.write("data", patterned_bytes(3'000'001));
  EXPECT_TRUE(call("ask", "--method echo < data").output == folder.read("data"));
  EXPECT_EQ(call("send", "--method block < data").status, 0);
  EXPECT_TRUE(pair.probe->gate.is_reached_by(1));
}

TEST_F(ShellClient, PrintsAStreamAsLinesOfJsonAndPassesHeaders) {
  Probe probe(pair.server);
  const Streamer streamer(*probe.endpoint);
  const std::string ask = "rpcenv ask " + to_string(probe.start("streamer")) + ' ';
  EXPECT_THAT(run(folder, "rpcenv ls " + url).output, ContainsRegex("stream +test::Series"));
  EXPECT_EQ(run(folder, ask + schema + R"(--type Series '{"count": 2, "padding": 1}')").output,
            "{\"value\":\"0\"}\n{\"value\":\"1\",\"padding\":[0]}\n{\"inputs\":\"0\"}\n");
  EXPECT_EQ(run(folder, ask + schema + R"(--type Series '{"count": 1000000000}' | head -n 1)").output,
            "{\"value\":\"0\"}\n");

  Process reader(folder, ask + "--method drive --header user=a=b --header empty= < /dev/null");
  const StreamCall handler = streamer->kept.next();
  EXPECT_EQ(handler.headers(), (rpcenv::Headers{{"user", "a=b"}, {"empty", ""}}));
  handler.write_sync("two\nlines");
  handler.write_sync("\xff");
  EXPECT_TRUE(eventually([&] { return reader.output() == "\"two\\nlines\"\n[255]\n"; })) << reader.output();
  handler.send_failure("the rest is missing");
  const auto result = reader.wait();
  EXPECT_TRUE(result.status == 1 && has_all(result.errors, {"the rest is missing"}));
  EXPECT_EQ(call("send", "--method block --header user < /dev/null").status, 2);
}

TEST_F(ShellClient, LeavesAQuietStreamWhenItsReaderHasGone) {
  Probe probe(pair.server);
  const Streamer streamer(*probe.endpoint);
  Process reader(folder, "rpcenv ask " + to_string(probe.start("streamer")) + " --method drive < /dev/null | head -1");
  const StreamCall handler = streamer->kept.next();
  handler.write_sync("only");
  const auto result = reader.wait();
  EXPECT_EQ(std::tuple(result.output, result.errors),
            std::tuple("\"only\"\n", "rpcenv: cannot write to standard output\n"));
}

TEST_F(ShellClient, JsonArrivesExactlyAsWrittenUnderAnySchemaThatCompiles) {
  // The probe echoes a Number, so these two structs take its ids and its layout.
  std::filesystem::create_directory(folder / "lib");
  folder.write("lib/common.capnp", fmt::format(R"(@0xb6f0c1d2e3a49587;
      struct Tagged(Value) {{ value @0 :Value; }}
      struct Answer @0x{:x} {{ id @0 :Int64; text @1 :Text; }})",
                                               capnp::typeId<Number::Reply>()));
  folder.write("main.capnp", fmt::format(R"(@0xa1c2e3f405162738;
      using Common = import "lib/common.capnp";
      using import "/capnp/persistent.capnp".Persistent;
      interface Locker extends(Persistent(Data, Text)) {{ put @0 (item :Text) -> stream; }}
      struct Question @0x{:x} {{ id @0 :Int64; text @1 :Text; tag @2 :Common.Tagged(import "/common.capnp".Answer); }})",
                                         capnp::typeId<Number>()));
  folder.write("opaque.capnp",
               fmt::format("@0xc1c2e3f405162738; struct Answer @0x{:x} {{ real @0 :Float64; any @1 :AnyPointer; }}",
                           capnp::typeId<Number::Reply>()));
  const auto ask = [&](const std::string& json, const std::string& flags = "") {
    const auto result = call("ask", "--schema main.capnp -I lib --type Question '" + json + "' " + flags);
    return result.output + result.errors;
  };
  EXPECT_EQ(ask(R"({"id": 1735209600123456789, "text": "caf\u00e9 \ud83d\ude00"})"),
            "{\"id\":\"1735209600123456789\",\"text\":\"café 😀\"}\n");
  EXPECT_THAT(ask(R"({"id": -9.007199254740993e15, "text": ""})"), HasSubstr("-9007199254740993"));
  EXPECT_THAT(ask(R"({"text": "hi"})", "--reply-schema opaque.capnp"), HasSubstr(R"("any":[104,105,0])"));
  for (const char* inexact : {R"({"id": 9223372036854775808})", R"({"id": 1.5})", R"({"id": 9007199254740993.5})",
                              R"({"text": "\ud83d"})", "{} {}"}) {
    EXPECT_THAT(ask(inexact), HasSubstr("the JSON is no Question")) << inexact;
  }
}

TEST_F(ShellClient, PrintsAFailureAsJsonIfAsked) {
  const Probe other(pair.server);
  other.on_ask("fail", [](const auto& /*request*/, const Call& asked) { asked.send_failure("\"no\"", -7); });
  const auto failed =
      run(folder, "rpcenv ask --json --method fail " + to_string(pair.server.setup_endpoint("other", other.endpoint)));
  EXPECT_EQ(std::tuple(failed.status, failed.output), std::tuple(1, ""));
  EXPECT_THAT(failed.errors,
              testing::StartsWith(R"({"code":"handler_failed","ran":"yes","applicationCode":-7,"reason":"\"no\"",)"));
  EXPECT_THAT(call("ask", "--json --method keep --timeout 300ms").errors, HasSubstr(R"("code":"timeout")"));
  EXPECT_THAT(call("send", "--json --method echo").errors, HasSubstr(R"({"code":"no_handler","ran":"no")"));
  const auto misused = call("send", "--json " + schema + "--type Numbr");
  EXPECT_EQ(misused.status, 2);
  EXPECT_THAT(misused.errors, HasSubstr(R"({"code":"invalid_argument","ran":"no")"));
}

TEST_F(ShellClient, NamesWhatIsMisspeltOrMissing) {
  folder.write("broken.capnp", "@0xe7c15a93d40b8f27;\nstruct A { a @0 :Txet; }\n");
  for (const auto& [command, arguments, fault] : std::vector<std::array<std::string, 3>>{
           {"ask", schema + R"(--type Number '{"valeu": 7}')", "valeu"},
           {"ask", schema + "--type Numbr {}", "'Numbr'; it has Number, Number.Reply"},
           {"ask", schema + "--type Number '{'", "JSON"},
           {"ask", "--schema broken.capnp --type A", "broken.capnp:2: Not defined: Txet"},
           {"ask", "--schema missing.capnp --type A", "missing.capnp"},
           {"ask", "", "--method"},
           {"ask", "--method ehco", "ehco"},
           {"ask", "--method keep --timeout 300ms", "timed out"},
           {"ask", "--method echo --conf spark.rpc.message.maxSize=1 < /dev/zero", "maxSize"},
           {"send", "--method echo", "no handler for one-way messages of 'echo'"}}) {
    const auto result = call(command, arguments);
    EXPECT_NE(result.status, 0) << arguments;
    EXPECT_THAT(result.errors, HasSubstr(fault));
  }
}

TEST_F(ShellClient, ASecretFileMayHoldAnyBytes) {
  folder.write("secret", std::string("twenty-or-so-letters\0\xff\nmore", 27));
  const auto result = run(folder,
                          "echo 'env | grep -c RPCENV_SECRET; true' | rpcenv driver --tasks - --local-executors 1 "
                          "--conf spark.authenticate.secret.file=secret");
  EXPECT_EQ(result.output, "0\n") << result.errors;
}

TEST_F(ShellClient, LeavesAloneTheDraftOfAnotherProcessWithItsPid) {
  const std::string uri = pair.server.file_server().add_file(folder.write("served", "ours"));
  EXPECT_EQ(run(folder, "echo theirs > .rpcenv-draft-$$; exec rpcenv get -o copy " + uri).status, 0);
  EXPECT_EQ(run(folder, "cat copy .rpcenv-draft-*").output, "ourstheirs\n");
}

TEST_F(ShellClient, GetsAFileWholeOrNotAtAll) {
  const std::string content = patterned_bytes(5'000'000);
  const std::string uri = pair.server.file_server().add_file(folder.write("served", content));
  EXPECT_TRUE(run(folder, "rpcenv get " + uri).output == content);
  EXPECT_THAT(run(folder, "script -qec 'rpcenv get -o copy " + uri + "' /dev/null").output,
              HasSubstr("] 8 KiB of 4.77 MiB"));
  EXPECT_TRUE(folder.read("copy") == content);

  Proxy proxy(pair.port());
  proxy.cut_after(Proxy::to_client, 2'000'000);
  const auto broken = run(folder, "rpcenv get -o copy " + proxy.address().to_spark_url() + "/files/served");
  EXPECT_EQ(broken.status, 1);
  EXPECT_EQ(run(folder, "rpcenv get -o other " + uri + "x").status, 1);
  EXPECT_TRUE(folder.read("copy") == content);
  EXPECT_EQ(run(folder, "ls -A").output, "copy\nserved\n");
}

}  // namespace
}  // namespace test
