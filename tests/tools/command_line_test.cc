#include <gmock/gmock.h>

#include "tests/support/certificates.h"
#include "tests/support/sockets.h"
#include "tests/tools/job.h"

namespace test {
namespace {

class CommandLine : public Job {
 protected:
  testing::AssertionResult exits(const std::string& command, int status,
                                 std::initializer_list<std::string_view> errors) const {
    const auto result = run(folder, command);
    if (result.status == status && result.output.empty()) return has_all(result.errors, errors);
    return testing::AssertionFailure() << command << " gave " << result.status << ": " << result.output
                                       << result.errors;
  }
};

TEST_F(CommandLine, EveryCommandHasHelpWithAnExample) {
  for (const std::string command : {"", "driver", "executor", "ping", "stats", "ls", "ask", "send", "get", "conf",
                                    "secret", "bench", "bench serve", "bench load"}) {
    const auto result = run(folder, "rpcenv " + command + " --help");
    EXPECT_EQ(result.status, 0);
    EXPECT_TRUE(has_all(result.output, {"Example:", "rpcenv " + command}));
  }
  EXPECT_EQ(run(folder, "rpcenv --version").output, "rpcenv " + std::string(rpcenv::version()) + '\n');
}

TEST_F(CommandLine, WrongUsageExitsWithTwoAndNamesTheFault) {
  for (const auto& [arguments, fault] :
       {std::pair("", "command"), std::pair("dance", "dance"), std::pair("driver", "--tasks"),
        std::pair("driver --tasks t --cores 0", "--cores"), std::pair("driver --tasks t --task-timeout soon", "soon"),
        std::pair("executor --driver host", "host"), std::pair("conf --conf novalue", "KEY=VALUE"),
        std::pair("conf --conf spark.rpc.askTimeout=1.5s", "spark.rpc.askTimeout"),
        std::pair("bench load 1 poke 1 1 1", "poke"), std::pair("bench load 1 ask 64 2 1 1000", "window of 1")}) {
    EXPECT_TRUE(exits(std::string("rpcenv ") + arguments, 2, {fault}));
  }
}

TEST_F(CommandLine, ConfPrintsSortedSettingsThatLoadBackAndFlagsBeatTheFile) {
  folder.write("file", "spark.rpc.askTimeout 1s\nspark.rpc.lookupTimeout 1s\nspark.rpc.lookupTimout 1s\n");
  const auto result = run(folder,
                          "rpcenv conf --conf spark.rpc.askTimeout=2s --properties-file file --conf "
                          "spark.rpc.askTimeout=250ms | tee printed");
  EXPECT_TRUE(has_all(result.output, {"spark.rpc.askTimeout=250ms\n", "spark.rpc.lookupTimeout=1000ms\n",
                                      "spark.network.timeout=120000ms\n"}));
  EXPECT_TRUE(has_all(result.errors, {"file:3", "nearest is spark.rpc.lookupTimeout"}));
  EXPECT_TRUE(std::ranges::is_sorted(lines_of("printed", 1)));
  EXPECT_EQ(run(folder, "rpcenv conf --properties-file printed").output, result.output);
  EXPECT_TRUE(exits("rpcenv conf --properties-file missing", 1, {"missing"}));
  EXPECT_TRUE(exits("rpcenv conf > /dev/full", 1, {"standard output"}));
}

TEST_F(CommandLine, SecretsAreCheckedAndNeverShown) {
  EXPECT_THAT(run(folder, "rpcenv secret").output, testing::MatchesRegex("[0-9a-f]{64}\n"));
  for (const std::string command : {"conf", "ping spark://127.0.0.1:1", "driver --tasks /dev/null", "bench serve 1"}) {
    EXPECT_TRUE(exits("RPCENV_SECRET=short rpcenv " + command, 1, {"rpcenv secret"}));
  }
  EXPECT_TRUE(exits("RPCENV_SECRET= rpcenv conf", 1, {"empty"}));
  const auto refused = run(folder, "rpcenv conf --conf spark.authenticate.secret=sixteen-bytes-or-more");
  EXPECT_EQ(refused.status, 2);
  const auto printed = run(folder, "RPCENV_SECRET=sixteen-bytes-or-more rpcenv conf");
  EXPECT_TRUE(has_all(printed.output, {"spark.authenticate=true\n"}));
  EXPECT_FALSE(has_all(refused.errors + printed.output, {"sixteen"}));
}

// No address here is ever dialled or bound: each command stops first, at the latest at its missing file.
TEST_F(CommandLine, GoesBeyondLoopbackOnlyWhenSecureOrToldTo) {
  const std::string driver = "rpcenv driver --tasks missing --bind 192.0.2.1 ";
  EXPECT_TRUE(exits("HOME= " + driver, 1, {"HOME is not set", "--insecure", "RPCENV_SECRET"}));
  EXPECT_TRUE(exits(driver + "--insecure", 1, {"missing"}));
  EXPECT_TRUE(exits("RPCENV_SECRET=$(rpcenv secret) " + driver, 1, {"missing"}));
  folder.write("one-sided", with_certificate({}, "node").to_properties());
  EXPECT_TRUE(exits(driver + "--properties-file one-sided", 1, {"needClientAuth"}));
  EXPECT_TRUE(exits("rpcenv driver --tasks missing --properties-file one-sided", 1, {"needClientAuth"}));
  EXPECT_TRUE(exits(driver + "--properties-file one-sided --conf spark.ssl.rpc.needClientAuth=true", 1, {"missing"}));
  // Linux takes this address for loopback, and the guard does not.
  const Port closed;
  const std::string url = " spark://0.0.0.0:" + std::to_string(closed.number());
  EXPECT_TRUE(exits("rpcenv ping" + url, 1, {"refusing to dial"}));
  EXPECT_TRUE(exits("rpcenv ping --insecure" + url, 1, {"neither a secret nor certificates", "cannot connect"}));
}

TEST_F(CommandLine, PingNamesThePeerOrTheStageThatFailed) {
  const Process driver = start_driver("true\n");
  EXPECT_TRUE(has_all(run(folder, "rpcenv ping " + first_line_of("address")).output,
                      {"driver", rpcenv::version(), "round trip"}));
  const Port port;
  EXPECT_TRUE(exits("rpcenv ping " + port.address().to_spark_url(), 1, {"connect"}));
  port.listen();
  EXPECT_TRUE(exits("rpcenv ping --timeout 500ms " + port.address().to_spark_url(), 1, {"handshake", "500ms"}));
}

TEST_F(CommandLine, BenchKeepsItsContract) {
  const Port port;
  const std::string number = std::to_string(port.number());
  Process server(folder, "until [ -e done ]; do sleep 0.01; done | rpcenv bench serve " + number);
  ASSERT_TRUE(eventually([&] { return server.output() == "ready\n"; }));
  for (const char* load : {" ask 64 1", " ask 64 64", " send 64 1000", " ask 1048576 1"}) {
    EXPECT_THAT(run(folder, "rpcenv bench load " + number + load + " 0.05").output,
                testing::MatchesRegex(R"(\{"ops_per_s": [0-9.]+, "p50_us": [0-9.]+, "p99_us": [0-9.]+\}.)"));
  }
  // With a pause of 100 ms, there can be at most ten asks a second.
  EXPECT_THAT(run(folder, "rpcenv bench load " + number + " ask 64 1 0.05 100000").output,
              testing::ContainsRegex(R"("ops_per_s": ([0-9]\.[0-9]|10\.0),)"));
  folder.write("done", "");
  EXPECT_EQ(server.wait().status, 0);
}

}  // namespace
}  // namespace test
