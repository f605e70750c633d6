#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>

#include "tests/support/folder.h"
#include "tests/support/probe.h"
#include "tests/support/proxy.h"

namespace test {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t large_size = 8'000'003;

std::string read_rest(rpcenv::FileChannel& channel) {
  std::string all;
  std::string buffer(100'000, '\0');
  while (const std::size_t size = channel.read(std::as_writable_bytes(std::span(buffer)))) all.append(buffer, 0, size);
  return all;
}

class Files : public testing::Test {
 protected:
  std::string fetch(const std::string& uri) {
    rpcenv::FileChannel channel = pair.client.open_channel(uri);
    return read_rest(channel);
  }
  testing::AssertionResult is_missing(const std::string& uri) {
    const RpcError error = error_of([&] { fetch(uri); });
    EXPECT_FALSE(has_all(error.reason(), {folder.path().native()}));
    return is_error(error, ErrorCode::not_found, {uri});
  }

  Folder folder;
  Pair pair{{.max_message_size_mib = 1}};
  rpcenv::FileServer& server = pair.server.file_server();
  std::string root = pair.server.address()->to_spark_url();
};

TEST_F(Files, ArriveWholeAtAnySizeOnThePairsOneConnection) {
  for (const std::size_t size :
       {std::size_t{0}, std::size_t{1}, std::size_t{524'288}, std::size_t{1'048'577}, large_size}) {
    const std::string content = patterned_bytes(size);
    EXPECT_TRUE(fetch(server.add_file(folder.write(std::to_string(size), content))) == content) << size;
  }
  ask_text(pair.look_up(), "echo");
  EXPECT_THAT(pair.probe->events.rest(), testing::ElementsAre("connected client"));
  EXPECT_EQ(pair.server.open_channel(root + "/files/1").size(), 1);
}

TEST_F(Files, AndPingsWorkWithTokens) {
  using boost::asio::use_future;
  const std::string content = patterned_bytes(large_size);
  rpcenv::FileChannel channel =
      pair.client.open_channel(server.add_file(folder.write("file", content)), use_future).get();
  EXPECT_EQ(channel.size(), large_size);
  std::string all;
  std::string buffer(300'000, '\0');
  while (const std::size_t size = channel.read(std::as_writable_bytes(std::span(buffer)), use_future).get())
    all.append(buffer, 0, size);
  EXPECT_TRUE(all == content);
  EXPECT_TRUE(fails([&] { pair.client.open_channel(root + "/files/none", use_future).get(); }, ErrorCode::not_found));
  EXPECT_EQ(pair.client.ping(*pair.server.address(), use_future).get().peer, pair.server.self());
}

TEST_F(Files, AndJarsHaveSeparateNamesThatAreEncoded) {
  const std::string file = folder.write("a/100% #1?.txt", "file");
  const std::string jar = folder.write("b/100% #1?.txt", "jar");
  EXPECT_EQ(server.add_file(file), root + "/files/100%25%20%231%3F.txt");
  EXPECT_EQ(fetch(server.add_jar(jar)), "jar");
  EXPECT_EQ(fetch(server.add_file(folder / "b/../a/100% #1?.txt")), "file");
  EXPECT_TRUE(fails([&] { server.add_file(jar); }, ErrorCode::invalid_argument, {"already"}));
  const std::string uri = server.add_file(file);
  server.remove_file("100% #1?.txt");
  server.remove_file("never added");
  EXPECT_TRUE(is_missing(uri));
  const std::string jar_uri = server.add_jar(jar);
  server.remove_jar("100% #1?.txt");
  EXPECT_TRUE(is_missing(jar_uri));
}

TEST_F(Files, AreReadAtEachDownloadWithTheirRunBit) {
  EXPECT_TRUE(is_missing(root + "/files/late"));
  const std::string uri = server.add_file(folder / "late");
  EXPECT_TRUE(is_missing(uri));
  folder.write("late", "now here");
  EXPECT_FALSE(pair.client.open_channel(uri).is_executable());
  fs::permissions(folder / "late", fs::perms::owner_all);
  EXPECT_TRUE(pair.client.open_channel(uri).is_executable());
  EXPECT_EQ(fetch(uri), "now here");
}

TEST_F(Files, InADirectoryAreServedUnderItsBase) {
  folder.write("tree/sub/leaf", "leaf");
  EXPECT_EQ(server.add_directory("/data/", folder / "tree"), root + "/data");
  EXPECT_EQ(fetch(root + "/data/sub/leaf"), "leaf");
  EXPECT_EQ(fetch(server.add_directory("two/levels", folder / "tree/sub") + "/leaf"), "leaf");
  for (const char* base : {"/files", "jars/", "files/below", "", "/x/../data", "./data"}) {
    EXPECT_TRUE(fails([&] { server.add_directory(base, folder.path()); }, ErrorCode::invalid_argument)) << base;
  }
  EXPECT_EQ(fetch(server.add_directory_if_absent("data", folder.path()) + "/sub/leaf"), "leaf");
  for (const char* path : {"/data", "/data/", "/data/sub", "/data/none", "/other/x", "/jars/none"})
    EXPECT_TRUE(is_missing(root + path));
  server.remove_directory("/data");
  EXPECT_TRUE(is_missing(root + "/data/sub/leaf"));
}

TEST_F(Files, OutsideADirectoryOrNotRegularAreMissing) {
  const std::string outside = folder.write("tree-private/key", "secret");
  folder.write("tree/open", "open");
  fs::create_symlink(outside, folder / "tree/link");
  fs::create_symlink("..", folder / "tree/up");
  fs::create_symlink("open", folder / "tree/inner");
  ASSERT_EQ(::mkfifo((folder / "tree/pipe").c_str(), 0600), 0);
  const std::string base = server.add_directory("tree", folder / "tree") + '/';
  for (const std::string& path : Strings{"../tree-private/key", "%2e%2e%2Ftree-private%2fkey", outside, "link",
                                         "up/tree-private/key", "pipe", "open%00"}) {
    EXPECT_TRUE(is_missing(base + path));
  }
  EXPECT_TRUE(is_missing(server.add_file("/dev/zero")));
  EXPECT_EQ(fetch(base + "inner"), "open");
}

TEST_F(Files, NeedAnAddressToServeAndAWellFormedUriToFetch) {
  EXPECT_TRUE(fails([&] { pair.client.file_server().add_file("x"); }, ErrorCode::invalid_argument, {"client mode"}));
  for (const std::string& uri : Strings{root, root + '/', root + "/files/%zz", "spark://host/files/x", "x"}) {
    EXPECT_TRUE(fails([&] { fetch(uri); }, ErrorCode::invalid_argument)) << uri;
  }
}

TEST_F(Files, ThatChangeMeanwhileAreAnErrorAndNeverShort) {
  const std::vector<std::function<void(const std::string&)>> changes = {
      [](const std::string& path) { fs::resize_file(path, 3'000'000); },
      [](const std::string& path) { std::ofstream(path, std::ios::app) << "more"; },
      [&](const std::string& path) { fs::rename(folder.write("other", std::string(large_size, 'y')), path); },
  };
  for (const auto& change : changes) {
    const std::string path = folder.write("file", std::string(large_size, 'x'));
    rpcenv::FileChannel channel = pair.client.open_channel(server.add_file(path));
    change(path);
    for (int again = 0; again < 2; ++again)
      EXPECT_TRUE(fails([&] { read_rest(channel); }, ErrorCode::io_error, {"changed"}));
  }
  EXPECT_TRUE(fails([&] { fetch(server.add_file("/proc/self/status")); }, ErrorCode::io_error));
}

TEST_F(Files, WhoseServerGoesAreAnError) {
  rpcenv::FileChannel channel =
      pair.client.open_channel(server.add_file(folder.write("file", std::string(large_size, 'x'))));
  pair.server.shutdown(0s);
  pair.server.await_termination();
  EXPECT_TRUE(has_all(error_of([&] { read_rest(channel); }).what(), {"cannot read", "/files/file"}));
}

TEST_F(Files, AStalledOrAbandonedReaderHoldsUpNoOther) {
  const std::string content = patterned_bytes(large_size);
  const std::string uri = server.add_file(folder.write("file", content));
  rpcenv::FileChannel stalled = pair.client.open_channel(uri);
  pair.client.open_channel(uri);
  EXPECT_TRUE(fetch(uri) == content);
  EXPECT_TRUE(read_rest(stalled) == content);
  // A read ends with the last piece, and the stream's reply follows that.
  EXPECT_TRUE(eventually([&] { return pair.client.stats().pending_asks == 0; }));
}

}  // namespace
}  // namespace test
