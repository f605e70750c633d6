#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "dispatcher/runtime/clock.h"
#include "serialization/frames/frames.h"

namespace rpcenv::detail {

/// Why a call is given up.
enum class GiveUp : std::uint8_t { expired, cancelled, outer_cancelled, owner_stopped, env_stopped };

/// Some of the calls that are not yet decided, by id and by deadline, under one lock. It is one of `tables` such, and
/// an id is its number among them, a slot and that slot's generation. It owns no timer. Any thread may call it.
template <typename Call, std::uint32_t tables>
class alignas(64) CallTable {
 public:
  /// Before any call.
  void set_number(std::uint32_t number) { number_ = number; }
  static std::uint32_t number_in(CallId id) { return static_cast<std::uint32_t>(id) % tables; }

  struct Added {
    CallId call;
    bool needs_earlier_wake;  ///< Call `due` at this deadline, which is before the time that it last gave.
  };
  struct Due {
    std::vector<CallId> calls;
    TimePoint next;
  };

  /// `group`, unless it is 0, lets `find_group` find the call without a search.
  Added add(Call&& call, TimePoint deadline, std::uint64_t group = 0) {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) {
      free_.push_back(static_cast<std::uint32_t>(slots_.size()));
      slots_.emplace_back().generation = first_generation_;
    }
    const std::uint32_t index = free_.back();
    free_.pop_back();
    slots_[index].call.emplace(std::move(call));
    slots_[index].is_queued = false;
    slots_[index].cause.reset();
    join(group, index);
    heap_.push_back({deadline, index});
    restore_order(heap_.size() - 1);
    const bool is_earlier = deadline < wake_;
    if (is_earlier) wake_ = deadline;
    return {id_of(index), is_earlier};
  }

  /// Whoever added the call has now handed it to the transport. Returns why to end it, if someone tried to meanwhile.
  std::optional<GiveUp> on_queued(CallId id) {
    const std::lock_guard lock(mutex_);
    Slot* slot = find(id);
    if (slot == nullptr) return std::nullopt;
    slot->is_queued = true;
    return slot->cause;
  }

  /// Nothing if it has been decided.
  std::optional<Call> take(CallId id) {
    const std::lock_guard lock(mutex_);
    Slot* slot = find(id);
    return slot == nullptr ? std::nullopt : remove(*slot);
  }

  /// Calls `take` for the `call` of each of `replies`, under one lock, and appends the results to `taken`.
  template <typename Replies, typename Taken>
  void take_each(const Replies& replies, Taken& taken) {
    const std::lock_guard lock(mutex_);
    for (const auto& reply : replies) {
      Slot* slot = find(reply.call);
      taken.push_back(slot == nullptr ? std::nullopt : remove(*slot));
    }
  }

  /// Takes a call in order to give it up. One that is not queued yet could not be withdrawn, so it is left to
  /// `on_queued`. One for which `stays` is true is left too.
  template <typename Stays>
  std::optional<Call> take_to_end(CallId id, GiveUp cause, Stays stays) {
    const std::lock_guard lock(mutex_);
    Slot* slot = find(id);
    if (slot == nullptr) return std::nullopt;
    slot->cause = cause;
    return slot->is_queued && !stays(*slot->call) ? remove(*slot) : std::nullopt;
  }

  /// Unless it has been decided.
  template <typename Visit>
  void visit(CallId id, Visit visit) {
    const std::lock_guard lock(mutex_);
    if (const Slot* slot = find(id)) visit(*slot->call);
  }

  /// Up to `most` calls whose deadline has come, earliest first, for the caller to take, and the first deadline of the
  /// others.
  Due due(TimePoint time, std::size_t most) {
    const std::lock_guard lock(mutex_);
    Due found{{}, never};
    // The positions in the heap that may hold the next deadline.
    const auto is_later = [this](std::size_t a, std::size_t b) { return heap_[a].time > heap_[b].time; };
    std::priority_queue<std::size_t, std::vector<std::size_t>, decltype(is_later)> candidates(is_later);
    if (!heap_.empty()) candidates.push(0);
    while (!candidates.empty() && heap_[candidates.top()].time <= time && found.calls.size() < most) {
      const std::size_t position = candidates.top();
      candidates.pop();
      found.calls.push_back(id_of(heap_[position].slot));
      for (std::size_t child = 2 * position + 1; child < std::min(2 * position + 3, heap_.size()); ++child)
        candidates.push(child);
    }
    if (!candidates.empty()) found.next = heap_[candidates.top()].time;
    wake_ = found.next;
    return found;
  }

  template <typename Predicate>
  std::vector<CallId> find_all(Predicate matches) const {
    const std::lock_guard lock(mutex_);
    std::vector<CallId> calls;
    for (const Deadline& deadline : heap_) {
      if (matches(*slots_[deadline.slot].call)) calls.push_back(id_of(deadline.slot));
    }
    return calls;
  }

  template <typename Predicate>
  bool any_of(Predicate matches) const {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(heap_, [&](const Deadline& deadline) { return matches(*slots_[deadline.slot].call); });
  }

  template <typename Predicate>
  std::vector<CallId> find_group(std::uint64_t group, Predicate matches) const {
    const std::lock_guard lock(mutex_);
    std::vector<CallId> calls;
    const auto last = groups_.find(group);
    for (std::uint32_t at = last == groups_.end() ? none : last->second; at != none; at = slots_[at].earlier) {
      if (matches(*slots_[at].call)) calls.push_back(id_of(at));
    }
    return {calls.rbegin(), calls.rend()};
  }

  /// Visits those in the next `count` slots from `cursor`, which starts at 0. False once there are no more slots.
  template <typename Visit>
  bool visit_some(std::size_t& cursor, std::size_t count, Visit visit) const {
    const std::lock_guard lock(mutex_);
    for (const std::size_t end = std::min(cursor + count, slots_.size()); cursor < end; ++cursor) {
      if (slots_[cursor].call) visit(*slots_[cursor].call);
    }
    return cursor < slots_.size();
  }

  /// Frees the slots beyond the last that is in use, as after a burst.
  void shrink() {
    const std::lock_guard lock(mutex_);
    // A slot that is made again must not repeat an id, whose reply may yet come.
    for (; !slots_.empty() && !slots_.back().call; slots_.pop_back()) {
      first_generation_ = std::max(first_generation_, slots_.back().generation);
    }
    std::erase_if(free_, [this](std::uint32_t index) { return index >= slots_.size(); });
    slots_.shrink_to_fit();
    free_.shrink_to_fit();
    heap_.shrink_to_fit();
  }

 private:
  static constexpr std::uint32_t none = UINT32_MAX;

  struct Slot {
    std::optional<Call> call;
    std::uint32_t generation = 1;
    bool is_queued = false;
    std::optional<GiveUp> cause;
    std::size_t position = 0;  // In the heap.
    std::uint64_t group = 0;
    std::uint32_t earlier = none;  // Its neighbours in that group.
    std::uint32_t later = none;
  };
  struct Deadline {
    TimePoint time;
    std::uint32_t slot;
  };

  CallId id_of(std::uint32_t index) const {
    return CallId{slots_[index].generation} << 32U | (index * tables + number_);
  }

  Slot* find(CallId id) {
    const auto index = static_cast<std::uint32_t>(id) / tables;
    return index < slots_.size() && id_of(index) == id && slots_[index].call ? &slots_[index] : nullptr;
  }

  void join(std::uint64_t group, std::uint32_t index) {
    Slot& slot = slots_[index];
    slot.group = group;
    if (group == 0) return;
    slot.later = none;
    slot.earlier = std::exchange(groups_.try_emplace(group, none).first->second, index);
    if (slot.earlier != none) slots_[slot.earlier].later = index;
  }

  void leave_group(const Slot& slot) {
    if (slot.earlier != none) slots_[slot.earlier].later = slot.later;
    if (slot.later != none) {
      slots_[slot.later].earlier = slot.earlier;
    } else if (slot.earlier != none) {
      groups_.at(slot.group) = slot.earlier;
    } else {
      groups_.erase(slot.group);
    }
  }

  std::optional<Call> remove(Slot& slot) {
    if (slot.group != 0) leave_group(slot);
    if (++slot.generation == 0) slot.generation = 1;
    free_.push_back(heap_[slot.position].slot);
    heap_[slot.position] = heap_.back();
    heap_.pop_back();
    if (slot.position < heap_.size()) restore_order(slot.position);
    return std::exchange(slot.call, std::nullopt);
  }

  void restore_order(std::size_t position) {
    const Deadline moved = heap_[position];
    const auto fill_from = [&](std::size_t other) {
      heap_[position] = heap_[other];
      slots_[heap_[position].slot].position = position;
      position = other;
    };
    while (position > 0 && moved.time < heap_[(position - 1) / 2].time) fill_from((position - 1) / 2);
    for (std::size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1].time < heap_[child].time) ++child;
      if (moved.time <= heap_[child].time) break;
      fill_from(child);
    }
    heap_[position] = moved;
    slots_[moved.slot].position = position;
  }

  std::uint32_t number_ = 0;
  mutable std::mutex mutex_;
  std::vector<Slot> slots_;
  std::uint32_t first_generation_ = 1;
  std::vector<std::uint32_t> free_;
  std::vector<Deadline> heap_;
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> groups_;  // The last slot of each.
  TimePoint wake_ = never;
};

}  // namespace rpcenv::detail
