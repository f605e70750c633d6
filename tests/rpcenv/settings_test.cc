#include <cstdlib>
#include <fstream>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "rpcenv/settings/cpu_share.h"
#include "rpcenv/settings/properties.h"
#include "rpcenv/settings/table.h"
#include "serialization/base/text.h"
#include "tests/support/errors.h"
#include "tests/support/folder.h"
#include "tests/support/log.h"

namespace test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using rpcenv::ErrorCode;
using rpcenv::RpcConf;

RpcConf loaded(std::string_view text) {
  RpcConf conf;
  conf.load(Folder().write("spark-defaults.conf", text));
  return conf;
}

TEST(Settings, TimeoutsFallBackAsInSparkAndKeepTheirPrecision) {
  const RpcConf defaults = RpcConf().resolved();
  EXPECT_EQ(defaults.ask_timeout, 120s);
  EXPECT_EQ(defaults.liveness_timeout, 30s);
  const RpcConf conf =
      loaded("spark.network.timeout 7\nspark.rpc.lookupTimeout 1500MS\nspark.rpc.io.connectionTimeout=2min").resolved();
  EXPECT_EQ(conf.ask_timeout, 7s);
  EXPECT_EQ(conf.liveness_timeout, 7s);
  EXPECT_EQ(conf.lookup_timeout, 1500ms);
  EXPECT_EQ(conf.connection_creation_timeout, 2min);
  EXPECT_EQ(conf.settings().at("spark.rpc.askTimeout"), "7000ms");
}

TEST(Settings, BadValuesNameTheFileLineKeyAndWhatWasExpected) {
  for (const char* value :
       {"", "1.5s", "+5s", "10 s", "1m30s", "5ns", "5sec", "0", "-1s", "99999999999999999d", "5s # note", "\"5s\""}) {
    EXPECT_TRUE(fails([&] { loaded("# note\r\n\r\nspark.rpc.askTimeout "s + value); }, ErrorCode::invalid_argument,
                      {"spark-defaults.conf:3", "spark.rpc.askTimeout", "expected a duration", value}));
  }
  for (const auto& [key, value] :
       {std::pair("spark.rpc.message.maxSize", "128m"), std::pair("spark.rpc.message.maxSize", "2048"),
        std::pair("spark.rpc.inbox.maxSize", "1kib"), std::pair("spark.rpc.inbox.maxSize", "-1m"),
        std::pair("spark.authenticate", "yes"), std::pair("spark.driver.host", "host:7077")}) {
    EXPECT_TRUE(fails([&, key = key, value = value] { RpcConf().set(key, value); }, ErrorCode::invalid_argument,
                      {key, value, "expected"}));
  }
  EXPECT_TRUE(fails([] { RpcConf{.dispatcher_threads = 0}.resolved(); }, ErrorCode::invalid_argument, {"numThreads"}));
  EXPECT_TRUE(fails([] { RpcConf{.advertised_port = 7}.resolved(); }, ErrorCode::invalid_argument,
                    {"advertisedPort", "spark.driver.port"}));
}

TEST(Settings, AFileLoadsHoweverItWasTypedOrSaved) {
  const LogCapture log;
  const RpcConf conf = loaded(
      "\xEF\xBB\xBFspark.rpc.askTimeout:1s\r\n"
      "  ! a comment that ends in \\\r"
      "\tspark.rpc.askTimeout \t = 2s  \n"
      "spark.local.dir C:\\users\\caf\xE9\n"
      "spark.executor.extraJavaOptions -Da=b \\\n   spark.port.maxRetries=1\n"
      "spark.rpc.message.\\\n    maxSize   2\\\n  56\n"
      "spark.rpc.clusterName gr\\u00f6\xC3\x9F\\e\\ \\ud83d\\ude00#1\n"
      "spark.rpc.lookupTimeout ${spark.rpc.askTimeout}\n"
      "spark.rpc.numRetries 3\nspark.rpc.io.serverThreads 8\nspark.executor.heartbeatInterval 999\nlone.key\n"
      "spark.authenticate FALSE\nspark.rpc.inbox.maxSize 3MB");
  EXPECT_EQ(conf.ask_timeout, 2s);
  EXPECT_EQ(conf.lookup_timeout, 2s);
  EXPECT_EQ(conf.port_max_retries, 16);
  EXPECT_EQ(conf.max_message_size_mib, 256);
  EXPECT_EQ(conf.cluster_name, "größe 😀#1");
  EXPECT_EQ(conf.max_inbox_size, 3 << 20);
  EXPECT_EQ(log.text(), "");
}

TEST(Settings, FilesThatCannotBeReadAreNamed) {
  const Folder folder;
  for (const std::string& path :
       {folder / "missing", folder.path().native(), folder.write("utf-16", "s\0p\0"s), "/dev/zero"s}) {
    EXPECT_TRUE(fails([&] { RpcConf().load(path); }, ErrorCode::invalid_argument, {path}));
  }
  EXPECT_TRUE(fails([] { loaded("a=${b}\nb=${a}\nspark.rpc.clusterName=${a}"); }, ErrorCode::invalid_argument,
                    {":3", "circle"}));
  EXPECT_TRUE(
      fails([] { loaded("spark.rpc.clusterName=\\users"); }, ErrorCode::invalid_argument, {":1", "hexadecimal"}));
}

TEST(Settings, AReferenceThatIsNotSetNeverBecomesAValue) {
  for (const std::string key : {"spark.authenticate.secret", "spark.ssl.rpc.privateKeyPassword"}) {
    for (const char* value : {"${env:RPCENV_NOT_SET}", "pre${other}\nother=${env:RPCENV_NOT_SET}"}) {
      EXPECT_TRUE(
          fails([&] { loaded(key + '=' + value); }, ErrorCode::invalid_argument, {":1", key, "RPCENV_NOT_SET"}));
    }
    EXPECT_TRUE(fails([&] { loaded(key + "=${other}\nother="); }, ErrorCode::invalid_argument, {"${other}", "empty"}));
    EXPECT_TRUE(fails([&] { RpcConf().set(key, "${env:HOME}"); }, ErrorCode::invalid_argument, {key, "${env:HOME}"}));
  }
  EXPECT_EQ(loaded("spark.authenticate.secret=${other}$}{\nother=long enough for one").secret,
            "long enough for one$}{");
  const std::string unset = "=${env:RPCENV_NOT_SET}";
  EXPECT_TRUE(
      fails([&] { loaded("spark.rpc.clusterName" + unset); }, ErrorCode::invalid_argument, {":1", "RPCENV_NOT_SET"}));
  EXPECT_TRUE(fails([&] { RpcConf().set("spark.rpc.clusterName", "${env:HOME}"); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { loaded("spark.ssl.rpc.enabled=true\nspark.ssl.privateKeyPassword" + unset).resolved(); },
                    ErrorCode::invalid_argument, {"spark.ssl.privateKeyPassword", "RPCENV_NOT_SET"}));
  for (const char* unused : {"spark.local.dir", "spark.ssl.certChain", "spark.executor.id=3\nspark.driver.host"})
    EXPECT_NO_THROW(loaded(unused + unset).resolved()) << unused;
}

TEST(Settings, AMisspeltKeyGetsAWarningWithTheNearest) {
  const LogCapture log;
  EXPECT_FALSE(loaded("\nspark.rpc.asktimeout=1s").ask_timeout);
  EXPECT_TRUE(has_all(log.text(), {":2", "'spark.rpc.asktimeout'", "nearest is spark.rpc.askTimeout"}));
}

TEST(Settings, AnExecutorPassesOverTheDriversAddress) {
  EXPECT_EQ(loaded("spark.driver.port 7077\nspark.executor.id 3").port, 0);
  EXPECT_EQ(loaded("spark.driver.port 7077\nspark.executor.id driver").port, 7077);
}

TEST(Settings, PrintedOnesHoldNoSecretAndNeverLoadBackOpen) {
  const std::string printed = RpcConf{.secret = "sixteen bytes or more"}.to_properties();
  EXPECT_FALSE(has_all(printed, {"sixteen"}));
  EXPECT_TRUE(fails([&] { loaded(printed).resolved(); }, ErrorCode::invalid_argument, {"no secret"}));
  EXPECT_EQ(rpcenv::make_secret().size(), 64);
  EXPECT_NE(rpcenv::make_secret(), rpcenv::make_secret());
}

TEST(Settings, AnyThatAreValidPrintAndLoadBackTheSame) {
  EXPECT_TRUE(rc::check([] {
    const auto time = [] {
      return std::chrono::microseconds(*rc::gen::inRange<std::int64_t>(50'000, 1'000'000'000'000));
    };
    const RpcConf conf{
        .port = *rc::gen::inRange(0, 65536),
        .cluster_name = '<' + *rc::gen::arbitrary<std::string>() + '>',
        .network_timeout = time(),
        .ask_timeout = time(),
        .max_inbox_size = *rc::gen::inRange<std::size_t>(1, 100'000) * *rc::gen::element(1024U, 1025U, 1U << 20U)};
    const RpcConf again = loaded(conf.to_properties());
    RC_ASSERT(again.to_properties() == conf.to_properties());
    RC_ASSERT(again.ask_timeout == conf.ask_timeout && again.max_inbox_size == conf.max_inbox_size &&
              again.cluster_name == conf.cluster_name);
  }));
}

// Set RPCENV_WRITE_DOCS to rewrite the page.
TEST(Settings, ThePageIsWhatTheTableSays) {
  std::string rows = "| Key | Default | Value | Meaning |\n|---|---|---|---|\n";
  for (const auto& [key, field, fallback, meaning] : rpcenv::settings::table()) {
    const auto value = field.print(RpcConf());
    const std::string usual = value ? '`' + *value + '`' : std::string(fallback.empty() ? "none" : fallback);
    rows += fmt::format("| `{}` | {} | {} | {} |\n", key, usual, field.expected, meaning);
  }
  const std::string path = RPCENV_SOURCE_DIR "/docs/configuration.md";
  const std::string page = read_file(path);
  const std::string expected = page.substr(0, page.find("| Key |")) + rows;
  if (std::getenv("RPCENV_WRITE_DOCS") != nullptr) std::ofstream(path) << expected;  // NOLINT(concurrency-mt-unsafe)
  EXPECT_EQ(read_file(path), expected);
}

TEST(CpuQuota, IsTheLeastOfAGroupAndItsParentsInEitherVersion) {
  const Folder root;
  EXPECT_EQ(rpcenv::detail::cpu_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(rpcenv::detail::cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(rpcenv::detail::cpu_quota(root.path()), 2.5);
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/hidden\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(rpcenv::detail::cpu_quota(root.path()), 0.5);
}

TEST(CpuQuota, ThrottlesAProcessThatMayRunOnMoreCores) {
  const Folder root;
  const int cores = rpcenv::detail::cpu_share(root.path()).cores;
  root.write("proc/self/cgroup", "0::/\n");
  for (const int tenths : {-5, 0, 10}) {
    root.write("sys/fs/cgroup/cpu.max", std::to_string(10 * cores + tenths) + " 10\n");
    EXPECT_EQ(rpcenv::detail::cpu_share(root.path()).cores, cores);
    EXPECT_EQ(rpcenv::detail::cpu_share(root.path()).is_throttled, tenths < 0);
  }
}

}  // namespace
}  // namespace test
