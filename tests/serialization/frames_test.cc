#include <gtest/gtest.h>
#include <kj/encoding.h>
#include <rapidcheck.h>

#include "tests/support/wire.h"

namespace test {
namespace {

namespace frames = rpcenv::frames;
using namespace std::chrono_literals;
using rpcenv::Frame;

// Released peers read these bytes, so they never change.
std::vector<std::pair<Frame, std::string_view>> pinned_frames() {
  return {
      {{frames::Hello{1, 2, 3, "c", 4, "n", "h", 5, 6, 7, 8ms, "r"}},
       "000000001400000000000000050001000000000001000000000000000000000000000000000000000000000000000000"
       "000000000000000000000000050004000100050006000000020000000000000003000000000000000400000000000000"
       "07000000080000000d000000120000000d000000120000000d000000120000000d000000120000006300000000000000"
       "6e0000000000000068000000000000007200000000000000"},
      {{frames::Join{true, 9}},
       "000000000700000000000000050001000000000002000100090000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::Use{}},
       "000000000700000000000000050001000000000003000000000000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::Close{rpcenv::CloseReason::refused, "why"}},
       "000000000800000000000000050001000000000004000000030000000000000000000000000000000000000000000000"
       "000000000000000001000000220000007768790000000000"},
      {{frames::Ping{}},
       "000000000700000000000000050001000000000000000000000000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::Request{"lane", 1, 2, 24, 3us}, 16},
       "000000000800000000000000050001001000000005000000010000000000000002000000000000001800000000000000"
       "0300000000000000010000002a0000006c616e6500000000"},
      {{frames::Reply{1, 2, 24}, 8},
       "000000000700000000000000050001000800000006000000010000000000000002000000000000001800000000000000"
       "00000000000000000000000000000000"},
      {{frames::Fragment{"lane"}, 8},
       "000000000800000000000000050001000800000007000000000000000000000000000000000000000000000000000000"
       "0000000000000000010000002a0000006c616e6500000000"},
      {{frames::Abort{"lane"}},
       "000000000800000000000000050001000000000008000000000000000000000000000000000000000000000000000000"
       "0000000000000000010000002a0000006c616e6500000000"},
      {{frames::Cancel{1}},
       "000000000700000000000000050001000000000009000000010000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::Want{"lane", 1}},
       "00000000080000000000000005000100000000000a000000010000000000000000000000000000000000000000000000"
       "0000000000000000010000002a0000006c616e6500000000"},
      {{frames::Credit{"lane", 2}},
       "00000000080000000000000005000100000000000b000000020000000000000000000000000000000000000000000000"
       "0000000000000000010000002a0000006c616e6500000000"},
      {{frames::Return{"lane", 3}},
       "00000000080000000000000005000100000000000c000000030000000000000000000000000000000000000000000000"
       "0000000000000000010000002a0000006c616e6500000000"},
      {{frames::ReplyFragment{1}, 8},
       "00000000070000000000000005000100080000000d000000010000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::AbortReply{1}},
       "00000000070000000000000005000100000000000e000000010000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::Disconnected{"why"}},
       "00000000080000000000000005000100000000000f000000000000000000000000000000000000000000000000000000"
       "000000000000000001000000220000007768790000000000"},
      {{frames::Preface{true}, 8},
       "000000000700000000000000050001000800000010000100000000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::Item{{1, true}, 2, 24}, 8},
       "000000000700000000000000050001000800000011000000010000000000000002000000000000001800000000000000"
       "00000000000000000000000000000000"},
      {{frames::Item{{1, false}, 2, 24}, 8},
       "000000000700000000000000050001000800000012000000010000000000000002000000000000001800000000000000"
       "00000000000000000000000000000000"},
      {{frames::Stream{{1, true}, rpcenv::StreamSignal::want, 2}},
       "000000000700000000000000050001000000000013000100010000000000000002000000000000000400000000000000"
       "00000000000000000000000000000000"},
      {{frames::Leaving{}},
       "000000000700000000000000050001000000000014000000000000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
      {{frames::LastRequest{}},
       "000000000700000000000000050001000000000015000000000000000000000000000000000000000000000000000000"
       "00000000000000000000000000000000"},
  };
}

// Each frame that `pieces` hold, encoded again, with its body.
std::string decode_all(const std::vector<std::string>& pieces) {
  rpcenv::FrameDecoder decoder;
  std::string decoded;
  std::optional<std::string> body;
  for (const std::string& piece : pieces) {
    for (rpcenv::ByteView input = std::as_bytes(std::span(piece));;) {
      if (body && !decoder.read_body(input)) break;
      decoded += std::exchange(body, std::nullopt).value_or("");
      const std::optional<Frame> frame = decoder.next(input);
      if (!frame) break;
      decoded += bytes_of(*frame);
      decoder.put_body_in(std::as_writable_bytes(std::span(body.emplace(frame->body_size, '\0'))));
    }
  }
  return decoded;
}

TEST(Frames, OfEachKindHaveTheirPinnedBytes) {
  EXPECT_EQ(pinned_frames().size(), std::variant_size_v<decltype(Frame::kind)>) << "none for Unknown, and two for Item";
  for (const auto& [frame, hex] : pinned_frames()) {
    const std::string bytes = bytes_of(frame);
    EXPECT_EQ(std::string(kj::encodeHex(kj::arrayPtr(bytes.data(), bytes.size()).asBytes()).cStr()), hex);
  }
}

TEST(Frames, OfALaterReleaseMayHaveMoreFields) {
  const std::string usual = bytes_of({frames::Request{"lane", 1, 2, 24, 3us}});
  std::string longer = usual;
  ++longer[4];   // The words of the segment.
  ++longer[12];  // Those of the struct's data.
  longer.insert(56, "a field!");
  const std::string magic(rpcenv::wire_magic);
  EXPECT_EQ(decode_all({magic + longer}), usual);
}

TEST(Frames, AreTheSameHoweverTheStreamIsSplit) {
  EXPECT_TRUE(rc::check([](const std::vector<std::uint8_t>& choices, const std::string& lane) {
    std::string stream;
    for (const std::uint8_t choice : choices) {
      const Frame frame =
          choice % 2 == 0 ? pinned_frames()[choice % 13].first : Frame{frames::Fragment{lane}, choice * std::size_t{8}};
      stream += bytes_of(frame) + std::string(frame.body_size, static_cast<char>(choice));
    }
    std::vector<std::string> pieces;
    for (std::string rest = std::string(rpcenv::wire_magic) + stream; !rest.empty();
         rest.erase(0, pieces.back().size())) {
      pieces.push_back(rest.substr(0, *rc::gen::inRange(1, 300)));
    }
    RC_ASSERT(decode_all(pieces) == stream);
  }));
}

}  // namespace
}  // namespace test
