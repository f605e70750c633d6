#include <algorithm>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <rpcenv/rpc_address.h>

#include "serialization/base/text.h"
#include "tests/support/errors.h"

namespace test {
namespace {

using rpcenv::ErrorCode;
using rpcenv::RpcAddress;
using rpcenv::RpcEndpointAddress;

TEST(Address, PrintsAndParsesAsInSpark) {
  const RpcAddress address = RpcAddress::parse("spark://10.0.0.7:7077");
  EXPECT_EQ(address.host(), "10.0.0.7");
  EXPECT_EQ(address.port(), 7077);
  EXPECT_EQ(address.host_port(), "10.0.0.7:7077");
  EXPECT_EQ(address.to_spark_url(), "spark://10.0.0.7:7077");
  EXPECT_EQ(RpcEndpointAddress(address, "name").to_spark_url(), "spark://name@10.0.0.7:7077");
}

TEST(Address, Ipv6IsShortestAndInBrackets) {
  EXPECT_EQ(RpcAddress("::1", 1).to_spark_url(), "spark://[::1]:1");
  EXPECT_EQ(RpcAddress::parse("spark://[::0:1]:1").host(), "::1");
  EXPECT_EQ(RpcAddress("2600::", 1).host_port(), "[2600::]:1");
}

TEST(Address, SpellingsOfOneCompareAndHashEqual) {
  for (const auto& [a, b] :
       {std::pair("Host_1.Example.", "host_1.example"), std::pair("[2001:DB8:0::A]", "2001:db8::a"),
        std::pair("127.1", "127.0.0.1"), std::pair("::ffff:10.0.0.1", "10.0.0.1")}) {
    EXPECT_EQ(RpcAddress(a, 1), RpcAddress(b, 1));
    EXPECT_EQ(std::hash<RpcAddress>()({a, 1}), std::hash<RpcAddress>()({b, 1}));
  }
  EXPECT_NE(RpcAddress("localhost", 1), RpcAddress("127.0.0.1", 1));
  EXPECT_NE(RpcAddress("host", 1), RpcAddress("host", 2));
}

TEST(Address, HostsThatPeopleReallyHaveSurviveTheirUrl) {
  for (const char* host :
       {"my_app_1", "3f2a9c01b7de", "123456789012", "pod-0.svc.cluster.local", "fe80::1%eth0", "a"}) {
    EXPECT_EQ(RpcAddress::parse(RpcAddress(host, 65535).to_spark_url()), RpcAddress(host, 65535));
  }
}

TEST(Address, MalformedUrlsAreQuotedInTheError) {
  for (const char* url : {"spark://1.2. 3.4:1", "http://host:1", "host:1", "spark://host", "spark://:1",
                          "spark://host:0", "spark://host:65536", "spark://host:1/path", "spark://host:1?q",
                          "spark://host:1#f", "spark://name@host:1", "spark://::1:1", "spark://[12:34]:1"}) {
    EXPECT_TRUE(fails([&] { RpcAddress::parse(url); }, ErrorCode::invalid_argument, {url}));
  }
  for (const char* url :
       {"spark://host:1", "spark://@host:1", "spark-client://name", "spark://%0A@host:1", "spark://name@host:1/x"}) {
    EXPECT_TRUE(fails([&] { RpcEndpointAddress::parse(url); }, ErrorCode::invalid_argument, {url}));
  }
}

TEST(Address, AnEndpointMayHaveSeveral) {
  const auto masters = RpcEndpointAddress::parse("spark://master@first:1,[::1]:2,first:1");
  EXPECT_EQ(masters.addresses(), (std::vector<RpcAddress>{{"first", 1}, {"::1", 2}}));
  EXPECT_EQ(masters.to_spark_url(), "spark://master@first:1,[::1]:2");
  for (const char* url : {"spark://master@first:1,", "spark://master@,first:1", "spark://master@first,second:1"})
    EXPECT_TRUE(fails([&] { RpcEndpointAddress::parse(url); }, ErrorCode::invalid_argument, {url}));
}

TEST(Address, OnlyLoopbackIsLoopback) {
  for (const char* host : {"localhost", "127.9.9.9", "::1"}) EXPECT_TRUE(RpcAddress(host, 1).is_loopback()) << host;
  for (const char* host : {"127.example.com", "0.0.0.0", "::", "10.0.0.1"})
    EXPECT_FALSE(RpcAddress(host, 1).is_loopback()) << host;
}

TEST(Address, AnyNameSurvivesItsUrlOrIsRefusedForWhatIsInIt) {
  EXPECT_TRUE(rc::check([](const std::string& bytes, bool is_utf8) {
    RC_PRE(!bytes.empty() && bytes.size() < 80);
    const std::string name = is_utf8 ? rpcenv::as_utf8(bytes) : bytes;
    const auto make = [&] { return RpcEndpointAddress({"::1", 7}, name); };
    if (std::ranges::any_of(name, [](unsigned char c) { return c < 32 || c == 127; })) {
      RC_ASSERT(static_cast<bool>(fails(make, ErrorCode::invalid_argument, {"control character"})));
    } else if (name != rpcenv::as_utf8(name)) {
      RC_ASSERT(static_cast<bool>(fails(make, ErrorCode::invalid_argument, {"not UTF-8, at the byte %"})));
    } else {
      RC_ASSERT(RpcEndpointAddress::parse(make().to_spark_url()).name() == name);
    }
  }));
}

}  // namespace
}  // namespace test
