#pragma once

#include <cstddef>
#include <cstdint>

#include <boost/endian/arithmetic.hpp>

namespace rpcenv {

/// A request, reply or item frame with its segment table, as Cap'n Proto lays out frame.capnp; a request's lane follows
/// it. Every message has one, so they are written and read in this form, in a tenth of the time. One that is laid out
/// in another way, as by a later release, is read through Cap'n Proto like the other kinds.
struct MessageFrame {
  enum Kind : std::uint16_t { request = 5, reply = 6, input = 17, output = 18 };
  /// To five words of data and one pointer, which follow at once.
  static constexpr std::uint64_t root_pointer = 0x0001'0005'0000'0000;

  static constexpr bool is_kind(std::uint16_t kind) {
    return kind == request || kind == reply || kind == input || kind == output;
  }
  /// To a text that follows at once.
  static constexpr std::uint64_t pointer_to(std::size_t lane_size) {
    return lane_size == 0 ? 0 : (lane_size + 1) << 35U | 0x2'0000'0001U;
  }
  static constexpr std::size_t size_with(std::size_t lane_size) {
    return 64 + (lane_size == 0 ? 0 : lane_size / 8 * 8 + 8);
  }

  boost::endian::little_uint32_t further_segments = 0;
  boost::endian::little_uint32_t words = 0;
  boost::endian::little_uint64_t root = root_pointer;
  boost::endian::little_uint32_t body_size = 0;
  boost::endian::little_uint16_t kind = 0;
  boost::endian::little_uint16_t unused = 0;
  boost::endian::little_uint64_t call = 0;
  boost::endian::little_uint64_t type = 0;
  boost::endian::little_uint32_t size = 0;
  boost::endian::little_uint32_t also_unused = 0;
  boost::endian::little_uint64_t time_left = 0;
  boost::endian::little_uint64_t lane = 0;
};
static_assert(sizeof(MessageFrame) == MessageFrame::size_with(0));

}  // namespace rpcenv
