#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "serialization/base/text.h"
#include "transport/flow/flow_queue.h"
#include "transport/flow/open_calls.h"

namespace rpcenv {

/// The flows that carry the replies and stream items of one connection, with the order and the limit of replies.
///
/// Each lane has one flow of small replies and one of large replies. The two sizes are counted apart. While a count is
/// past the limit, the lanes that have such replies queued are paused. For one thread at a time.
class ReplyFlows {
 public:
  /// The most that a reply may have and still pass large ones.
  static constexpr std::size_t small_reply = std::size_t{64} << 10U;

  ReplyFlows(Link& link, FlowQueue& queue, OpenCalls& calls, std::size_t limit)
      : link_(link), queue_(queue), calls_(calls), limit_(limit) {}

  /// See `Link`.
  BodyPtr add_reply(std::string_view lane, CallId call, BodyPtr body, ReplyMode mode);
  void add_item(StreamEndId from, BodyPtr item);
  /// False unless the signal has been dealt with here, as one that must follow or abort queued items.
  bool add_signal(const frames::Stream& signal);
  bool must_pause(std::string_view lane, const std::function<void()>& resume);
  /// Takes the oldest `resume` of a lane that is no longer paused, or null.
  std::function<void()> take_resume();

  std::size_t queued_bytes() const { return bytes_[small] + bytes_[large]; }
  /// For a message that must follow the small replies so far: a mark for them, and whether they are all written.
  std::uint64_t mark() const { return unsent_small_.empty() ? 0 : next_serial_; }
  bool has_written(std::uint64_t mark) const { return unsent_small_.empty() || *unsent_small_.begin() >= mark; }

  /// Drops all that is queued, apart from the small replies if `keeps_small`. No lane is paused from now on.
  void close(bool keeps_small);
  void shrink();

 private:
  enum Size : std::uint8_t { small, large };

  struct Replies : Flow {
    explicit Replies(ReplyFlows& flows, const Flow* first = nullptr) : owner(flows), follows(first) {}
    bool prepare() override;
    void on_written() override { owner.forget(messages.front()); }
    void on_turn_end() override;

    ReplyFlows& owner;
    const Flow* const follows;  // A reply begins only after the earlier ones of this flow.
    std::optional<StreamEndId> stream;
  };
  struct Lane {
    explicit Lane(ReplyFlows& owner) : small(owner), large(owner, &small) {}
    Replies small;
    Replies large;
    std::list<std::function<void()>> resumes;
  };

  static Size size_of(const Body& body) { return body.size() <= small_reply ? small : large; }
  Lane& lane_named(std::string_view name);
  bool is_paused(const Lane& lane) const;
  void count(const Body& reply, int sign);
  void forget(const Flow::Message& message);

  Link& link_;
  FlowQueue& queue_;
  OpenCalls& calls_;
  std::size_t limit_;

  std::unordered_map<std::string, Lane, TextHash, std::equal_to<>> lanes_;
  std::size_t shrink_at_ = 0;
  std::vector<Lane*> paused_;  // Those with a `resume`.
  Replies after_others_{*this};
  std::map<StreamEndId, Replies> streams_;  // Those with anything queued. A stream's reply follows its items.
  std::array<std::size_t, 2> bytes_{};
  std::uint64_t next_serial_ = 1;
  std::set<std::uint64_t> unsent_small_;
};

}  // namespace rpcenv
