#include <cstring>

#include <gtest/gtest.h>
#include <kj/debug.h>

#include <rpcenv/message_builder.h>

#include "serialization/frames/failure.h"
#include "tests/support/errors.h"
#include "tests/support/test.capnp.h"
#include "tests/support/wire.h"

namespace test {
namespace {

using rpcenv::ErrorCode;
using rpcenv::Message;

template <typename T>
Message<T> from_network(const std::string& bytes) {
  auto body = rpcenv::Body::allocate(capnp::typeId<T>(), rpcenv::Body::Origin::network, bytes.size());
  std::memcpy(body->head().data(), bytes.data(), bytes.size());
  return Message<T>(std::move(body));
}

TEST(Message, MayBeReadForEver) {
  const auto built = rpcenv::make_message<Number>([](Number::Builder number) { number.initPadding(1U << 20U); });
  const auto received = from_network<Number>(bytes_of(*built.body()));
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(built->getPadding().size() + received->getPadding().size(), 2U << 20U);
}

TEST(Message, ThatIsTooLargeToBuildIsTooLarge) {
  constexpr unsigned too_many = 600U << 20U;
  const std::unique_ptr<char, void (*)(void*)> untouched(static_cast<char*>(std::calloc(too_many + 1, 1)), std::free);
  const std::vector<std::function<void(rpcenv::Bytes::Builder)>> fills = {
      [](auto bytes) { bytes.initData(too_many); }, [](auto bytes) { bytes.initMethod(too_many); },
      [&](auto bytes) {
        bytes.setMethod({untouched.get(), too_many});
      },
      [](rpcenv::Bytes::Builder bytes) {
        capnp::AnyStruct::Builder(kj::mv(bytes)).getPointerSection()[0].initAs<capnp::List<int>>(too_many);
      }};
  for (const auto& fill : fills) {
    EXPECT_TRUE(fails([&] { rpcenv::make_message<rpcenv::Bytes>(fill); }, rpcenv::ErrorCode::too_large, {"512 MiB"}));
  }
  EXPECT_TRUE(fails([&] { rpcenv::make_bytes("", {untouched.get(), too_many}); }, rpcenv::ErrorCode::too_large));
  EXPECT_THROW(rpcenv::make_message<rpcenv::Bytes>([](auto) { KJ_FAIL_REQUIRE("the user's own"); }), kj::Exception);
}

TEST(Message, KnowsItsTypeAndItsEmptyState) {
  const rpcenv::AnyMessage message = rpcenv::make_message<Number>();
  EXPECT_TRUE(message.is<Number>());
  EXPECT_TRUE(fails([&] { message.as<Empty>(); }, ErrorCode::bad_message));
  EXPECT_FALSE(Message<Number>());
  EXPECT_TRUE(fails([] { *Message<Number>(); }, ErrorCode::invalid_argument));
}

TEST(Message, BorrowsWholeWordsAndCopiesAnythingElse) {
  const auto memory = std::make_shared<std::vector<std::byte>>(1U << 16U, std::byte{'x'});
  for (const auto& [bytes, is_borrowed] :
       {std::pair(std::span(*memory), true), std::pair(std::span(*memory).subspan(1), false)}) {
    const Message<Number> message = [&, span = bytes] {
      rpcenv::MessageBuilder<Number> builder;
      builder->adoptPadding(builder.borrow(span, memory));
      return builder.finish();
    }();
    EXPECT_EQ(static_cast<const void*>(message->getPadding().begin()) == bytes.data(), is_borrowed);
    EXPECT_EQ(memory.use_count(), is_borrowed ? 2 : 1);
    EXPECT_TRUE(from_network<Number>(bytes_of(*message.body()))->getPadding() == message->getPadding());
  }
}

TEST(Message, CopiesExternalDataAndStillBorrowsBesideIt) {
  const auto memory = std::make_shared<std::vector<std::byte>>(1 << 20, std::byte{1});
  std::vector<kj::byte> external(1 << 20, 'x');
  rpcenv::MessageBuilder<Number> builder;
  auto orphan =
      capnp::Orphanage::getForMessageContaining(*builder).referenceExternalData({external.data(), external.size()});
  builder->adoptPadding(std::move(orphan));
  builder.borrow(*memory, memory);
  const Message<Number> message = builder.finish();
  external.assign(external.size(), 'y');
  EXPECT_EQ(std::ranges::count(from_network<Number>(bytes_of(*message.body()))->getPadding(), 'x'), 1 << 20);
  EXPECT_EQ(memory.use_count(), 3);
}

TEST(Message, FromTheNetworkMayNotClaimMoreThanItHolds) {
  const auto crowd = [](unsigned size) {
    return from_network<Crowd>(
        bytes_of(*rpcenv::make_message<Crowd>([&](Crowd::Builder built) { built.initMembers(size); }).body()));
  };
  EXPECT_EQ(crowd(1000)->getMembers().size(), 1000);
  EXPECT_LT(crowd(500'000'000).size(), 64);
  EXPECT_TRUE(fails([&] { *crowd(500'000'000); }, ErrorCode::bad_message, {"claims"}));
  const std::string whole = bytes_of(*rpcenv::make_bytes("method", "data").body());
  EXPECT_TRUE(fails([&] { *from_network<rpcenv::Bytes>(whole.substr(0, whole.size() - 8)); }, ErrorCode::bad_message));
}

TEST(Failure, KeepsItsFactsAndToleratesCodesOfLaterReleases) {
  const rpcenv::RpcError error =
      rpcenv::decode_failure(*rpcenv::encode_failure({ErrorCode::overloaded, "full", rpcenv::Ran::yes, -3}));
  EXPECT_TRUE(is_error(error, ErrorCode::overloaded, {"full"}));
  EXPECT_EQ(error.ran(), rpcenv::Ran::yes);
  EXPECT_EQ(error.application_code(), -3);
  EXPECT_TRUE(
      is_error(rpcenv::decode_failure(*rpcenv::encode_failure({ErrorCode{999}, "new"})), ErrorCode::unknown, {"new"}));
}

}  // namespace
}  // namespace test
