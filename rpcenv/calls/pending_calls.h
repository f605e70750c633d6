#pragma once

#include <array>
#include <span>

#include <rpcenv/peer.h>

#include "rpcenv/calls/call_table.h"

namespace rpcenv::detail {

/// What an env keeps for its calls is split so many ways by peer, so that calls to different peers seldom share a lock.
inline constexpr std::uint32_t call_shards = 8;
inline std::size_t shard_of(PeerId peer) { return static_cast<std::uint64_t>(peer) % call_shards; }

/// The calls that are not yet decided. Whoever takes one out decides it, so each is decided once. Any thread may call
/// it. See `CallTable` for what each method does.
template <typename Call>
class PendingCalls {
  using Table = CallTable<Call, call_shards>;

 public:
  /// How far `visit_some` has come.
  struct Cursor {
    std::size_t table = 0;
    std::size_t slot = 0;
  };

  PendingCalls() {
    for (std::uint32_t number = 0; number < call_shards; ++number) tables_[number].set_number(number);
  }

  auto add(PeerId peer, Call&& call, TimePoint deadline, std::uint64_t group) {
    return tables_[shard_of(peer)].add(std::move(call), deadline, group);
  }
  std::optional<GiveUp> on_queued(CallId id) { return table_of(id).on_queued(id); }
  std::optional<Call> take(CallId id) { return table_of(id).take(id); }
  std::optional<Call> take_to_end(CallId id, GiveUp cause, auto stays) {
    return table_of(id).take_to_end(id, cause, stays);
  }
  void visit(CallId id, auto visit) { table_of(id).visit(id, visit); }

  /// For the first of `replies`, and as many after it as are in the same table and fit in `taken`.
  template <typename Reply, typename Taken>
  void take_some(std::span<Reply> replies, Taken& taken) {
    Table& table = table_of(replies.front().call);
    replies = replies.first(std::min(replies.size(), taken.capacity()));
    const auto end = std::ranges::find_if(replies, [&](const Reply& reply) { return &table_of(reply.call) != &table; });
    table.take_each(std::span(replies.begin(), end), taken);
  }

  /// They are earliest first among those for one peer, and among timers.
  typename Table::Due due(TimePoint time, std::size_t most) {
    typename Table::Due all{{}, never};
    for (Table& table : tables_) {
      const auto [calls, next] = table.due(time, most - all.calls.size());
      all.calls.insert(all.calls.end(), calls.begin(), calls.end());
      all.next = std::min(all.next, next);
    }
    return all;
  }

  template <typename Predicate>
  std::vector<CallId> find_all(Predicate matches) const {
    return gather([&](const Table& table) { return table.find_all(matches); });
  }
  template <typename Predicate>
  std::vector<CallId> find_group(std::uint64_t group, Predicate matches) const {
    return gather([&](const Table& table) { return table.find_group(group, matches); });
  }
  template <typename Predicate>
  bool any_of(Predicate matches) const {
    return std::ranges::any_of(tables_, [&](const Table& table) { return table.any_of(matches); });
  }

  template <typename Visit>
  bool visit_some(Cursor& cursor, std::size_t count, Visit visit) const {
    for (; cursor.table < call_shards; cursor = {cursor.table + 1, 0}) {
      if (tables_[cursor.table].visit_some(cursor.slot, count, visit)) return true;
    }
    return false;
  }

  void shrink() {
    for (Table& table : tables_) table.shrink();
  }

 private:
  Table& table_of(CallId id) { return tables_[Table::number_in(id)]; }

  template <typename Find>
  std::vector<CallId> gather(Find find) const {
    std::vector<CallId> all;
    for (const Table& table : tables_) std::ranges::copy(find(table), std::back_inserter(all));
    return all;
  }

  std::array<Table, call_shards> tables_;
};

}  // namespace rpcenv::detail
