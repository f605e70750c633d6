#include <map>

#include "tests/tools/job.h"

namespace test {
namespace {

class Docs : public Job {
 protected:
  static std::string source(const std::string& path) { return read_file(RPCENV_SOURCE_DIR "/" + path); }

  /// The page's blocks of code in one language.
  static std::vector<std::string> blocks(const std::string& page, const std::string& language) {
    const std::string text = source(page);
    const std::string fence = "```" + language + '\n';
    std::vector<std::string> found;
    for (std::size_t start = 0; (start = text.find(fence, start)) != std::string::npos;) {
      start += fence.size();
      found.push_back(text.substr(start, text.find("```", start) - start));
    }
    return found;
  }

  static std::string first_block(const std::string& page, const std::string& language) {
    return blocks(page, language).at(0);
  }
};

class Examples : public Docs {};

TEST_F(Examples, ThoseShownAreTheOnesThatAreCompiledAndRun) {
  EXPECT_EQ(blocks("README.md", "cpp"),
            std::vector({source("tools/examples/hello.cc"), source("tools/examples/cluster.cc")}));
  EXPECT_EQ(run(folder, RPCENV_PROGRAM_DIR "/examples/cluster").output,
            "Hello, world, from worker 0\nHello, world, from worker 1\n");
  EXPECT_EQ(first_block("docs/guide.md", "capnp"), source("tools/examples/registry.capnp"));
  EXPECT_EQ(first_block("docs/guide.md", "cpp"), source("tools/examples/registry.cc"));
  EXPECT_EQ(run(folder, RPCENV_PROGRAM_DIR "/examples/hello").output, "Hello, world!\n");
  EXPECT_EQ(run(folder, RPCENV_PROGRAM_DIR "/examples/registry").output, "task 1 of app-1\n");
}

TEST_F(Examples, TheCoroutineServiceCooksCancelsAndWatches) {
  const auto result = run(folder, RPCENV_PROGRAM_DIR "/examples/coroutine_service");
  EXPECT_EQ(result.output, "toast, order 1\nno stew: cancelled\nclosed: endpoint_stopped\n");
  EXPECT_EQ(result.status, 0) << result.errors;
}

TEST_F(Examples, TheQueryAndTheProtobufExampleAreShownAsTheyRun) {
  EXPECT_EQ(first_block("docs/streams.md", "capnp"), source("tools/examples/query.capnp"));
  EXPECT_EQ(first_block("docs/streams.md", "cpp"), source("tools/examples/query.cc"));
  EXPECT_EQ(run(folder, RPCENV_PROGRAM_DIR "/examples/query").output, "1000 rows\n403 not yours\n");
  EXPECT_TRUE(has_all(source("tools/examples/protobuf.cc"), {first_block("docs/guide.md", "c++")}));
  EXPECT_EQ(run(folder, RPCENV_PROGRAM_DIR "/examples/protobuf").output, "8\n");
}

TEST_F(Examples, ThePermissionsLetOnlyTheOperatorReachTheAdminEndpoint) {
  EXPECT_TRUE(has_all(source("tools/examples/permissions.cc"), {first_block("docs/security.md", "cpp")}));
  const std::string commands = first_block("docs/security.md", "sh");
  run(folder,
      commands +
          R"(openssl req $key -subj /CN=operator -keyout op.key | openssl x509 -req -CA ca.pem -CAkey ca.key -out op.pem)");
  folder.write("op.conf",
               folder.read("tls.conf") + "spark.ssl.rpc.privateKey op.key\nspark.ssl.rpc.certChain op.pem\n");
  Process service(folder, "exec " RPCENV_PROGRAM_DIR "/examples/permissions tls.conf");
  ASSERT_TRUE(eventually([&] { return service.output().ends_with('\n'); }));
  const std::string ask = "rpcenv ask --method drain " + service.output().substr(0, service.output().size() - 1) +
                          " < /dev/null --properties-file ";
  EXPECT_TRUE(has_all(run(folder, ask + "tls.conf").errors, {"CN=node may not use admin"}));
  EXPECT_EQ(run(folder, ask + "op.conf").output, "draining");
  EXPECT_EQ(service.wait().status, 0);
}

TEST_F(Examples, TheFailOverTestPasses) {
  EXPECT_EQ(first_block("docs/testing.md", "cpp"), source("tools/examples/failover_test.cc"));
  const auto result = run(folder, "RPCENV_SEEDS= " RPCENV_PROGRAM_DIR "/examples/failover_test");
  EXPECT_EQ(result.output, "the workers always find their master\n") << result.errors;
}

TEST_F(Examples, TheServiceEndsGracefullyOnSigterm) {
  EXPECT_TRUE(has_all(source("docs/guide.md"), {source("tools/examples/graceful_stop.cc")}));
  Process service(folder, "exec " RPCENV_PROGRAM_DIR "/examples/graceful_stop");
  ASSERT_TRUE(eventually([&] { return service.output().ends_with('\n'); }));
  service.signal(SIGTERM);
  const auto result = service.wait();
  EXPECT_TRUE(result.status == 0 && result.output.ends_with("\nsaved\n"));
}

TEST_F(Examples, TheLongPollUsesAChannelAndAParallelGroup) {
  EXPECT_TRUE(has_all(source("docs/guide.md"), {source("tools/examples/long_poll.cc")}));
  EXPECT_EQ(run(folder, RPCENV_PROGRAM_DIR "/examples/long_poll").output, "apple\nnothing\n");
}

TEST_F(Examples, TheWordCountAgreesWithTheShell) {
  const std::string expected = run(folder, "cat " RPCENV_SOURCE_DIR
                                           "/*/*/*.cc > text; "
                                           "tr -cs A-Za-z '\\n' < text | grep . | LC_ALL=C sort | uniq -c")
                                   .output;
  const auto result = run(folder, RPCENV_PROGRAM_DIR "/examples/word_count text 3");
  EXPECT_GT(expected.size(), 10'000);
  EXPECT_TRUE(result.output == expected) << result.errors;
}

TEST_F(Examples, TheWordCountIsRightUnderRandomFaults) {
  const std::string command = RPCENV_PROGRAM_DIR "/examples/word_count " RPCENV_SOURCE_DIR "/README.md ";
  const auto result = run(folder, command + "--simulate");
  EXPECT_TRUE(has_all(result.output, {" rpcenv\n"})) << result.errors;
  EXPECT_EQ(result.output, run(folder, command + "1").output);
}

TEST_F(Docs, CommandsDoWhatTheySay) {
  EXPECT_EQ(run(folder, first_block("docs/program.md", "sh")).output, "one\ntwo\n");
  EXPECT_EQ(run(folder, first_block("docs/security.md", "sh")).output, "secured\n");
  const std::string looked_at = run(folder, first_block("docs/operations.md", "sh")).output;
  EXPECT_TRUE(has_all(looked_at, {"driver at 127.0.0.1:", "ENDPOINT", "PEER", "RegisterExecutor"}));
}

TEST_F(Docs, TheCommandThatResumesAJobGivesEachResultOnce) {
  const std::string command = blocks("docs/program.md", "sh").at(1);
  for (const std::string tasks : {"echo one\n", "echo one\necho two\n"}) {
    folder.write("tasks.txt", tasks);
    EXPECT_EQ(run(folder, command).status, 0);
  }
  EXPECT_EQ(folder.read("results"), "one\ntwo\n");
}

// When this fails for a new block, have a test run it, and name that test here.
TEST_F(Docs, EveryBlockOfShellCommandsIsRunByATest) {
  std::map<std::string, std::vector<std::string>> runners = {
      {"README.md", {".ci/run", "deploying.sh"}},
      {"docs/deploying.md", {"deploying.sh", "slurm.sh", "deploying.sh", "deploying.sh"}},
      {"docs/install.md", {"install.sh", "install.sh"}},
      {"docs/operations.md", {"docs_test.cc"}},
      {"docs/program.md", {"docs_test.cc", "docs_test.cc"}},
      {"docs/security.md", {"docs_test.cc"}},
      {"docs/testing.md", {"install.sh"}},
  };
  for (const auto& file : std::filesystem::directory_iterator(RPCENV_SOURCE_DIR "/docs")) {
    if (file.path().extension() == ".md") runners.try_emplace("docs/" + file.path().filename().string());
  }
  for (const auto& [page, tests] : runners) {
    std::size_t count = 0;
    for (const char* language : {"sh", "bash", "shell", "console"}) count += blocks(page, language).size();
    EXPECT_EQ(count, tests.size()) << page;
  }
  EXPECT_EQ(run(folder, "sed 's/ *#.*//' <<'END'\n" + first_block("README.md", "sh") + "END").output,
            "tools/demo\ntools/test\n");
}

}  // namespace
}  // namespace test
