#include "rpcenv/calls/caller.h"

#include <algorithm>

#include <boost/container/static_vector.hpp>

#include "rpcenv/calls/call.h"

namespace rpcenv::detail {

Caller::Caller(const RpcConf& conf, const EnvState& state, Platform& platform, Transport& transport,
               const MessageLoops& loops, Warnings& warnings, FindInbox find_inbox)
    : conf_(conf),
      poll_time_(loops.poll_time()),
      state_(state),
      platform_(platform),
      runtime_(*platform.runtime()),
      transport_(transport),
      warnings_(warnings),
      find_inbox_(std::move(find_inbox)),
      completions_(platform, loops, warnings),
      alarm_(transport.network().make_alarm([this] { expire(); })) {}

OperationPtr* Caller::Shard::find(CallId id) {
  const std::uint32_t slot = static_cast<std::uint32_t>(id) / operation_shards;
  return slot < slots.size() && slots[slot] && slots[slot]->id_ == id ? &slots[slot] : nullptr;
}

OperationPtr Caller::Shard::take(CallId id) {
  OperationPtr* const found = find(id);
  if (found == nullptr) return nullptr;
  free_slots.push_back(static_cast<std::uint32_t>(found - slots.data()));
  if (Operation& taken = **found; taken.is_held()) {
    auto& list = taken.owner_->operations[id % operation_shards];
    list.erase(list.iterator_to(taken));
  }
  return std::move(*found);
}

bool Caller::Shard::is_stale(const Deadline& entry) {
  const OperationPtr* const found = find(entry.second);
  return found == nullptr || (*found)->deadline_ != entry.first;
}

void Caller::Shard::drop_stale_deadlines() {
  std::erase_if(deadlines, [this](const Deadline& entry) { return is_stale(entry); });
  std::ranges::make_heap(deadlines, std::greater());
}

void Caller::add(Operation& operation) {
  const std::uint64_t number =
      operation.route_ == nullptr ? 0 : static_cast<std::uint64_t>(operation.route_->peer) % operation_shards;
  Shard& shard = shards_[number];
  std::unique_lock lock(shard.mutex);
  if (shard.free_slots.empty()) {
    shard.free_slots.push_back(static_cast<std::uint32_t>(shard.slots.size()));
    shard.slots.emplace_back();
  }
  const std::uint32_t slot = shard.free_slots.back();
  shard.free_slots.pop_back();
  if (++shard.last_serial == 0) ++shard.last_serial;
  operation.id_ = CallId{shard.last_serial} << 32U | (CallId{slot} * operation_shards + number);
  if (operation.is_held()) operation.owner_->operations[number].push_back(operation);
  shard.slots[slot] = operation.shared_from_this();
  schedule_and_unlock(shard, operation, lock);
}

void Caller::set_deadline(Operation& operation, TimePoint deadline) {
  Shard& shard = shard_of(operation.id_);
  std::unique_lock lock(shard.mutex);
  if (shard.find(operation.id_) == nullptr) return;
  operation.deadline_ = deadline;
  schedule_and_unlock(shard, operation, lock);
}

void Caller::schedule_and_unlock(Shard& shard, Operation& operation, std::unique_lock<std::mutex>& lock) {
  const TimePoint deadline = operation.deadline_;
  if (deadline == never) return;
  if (shard.deadlines.size() > 4 * (shard.slots.size() - shard.free_slots.size()) + 16) shard.drop_stale_deadlines();
  shard.deadlines.emplace_back(deadline, operation.id_);
  std::ranges::push_heap(shard.deadlines, std::greater());
  if (deadline >= shard.alarm) return;
  shard.alarm = deadline;
  lock.unlock();
  alarm_->wake_at(deadline);
}

OperationPtr Caller::find(CallId id) const {
  const std::lock_guard lock(shard_of(id).mutex);
  const OperationPtr* const found = shard_of(id).find(id);
  return found == nullptr ? nullptr : *found;
}

OperationPtr Caller::take(CallId id) {
  const std::lock_guard lock(shard_of(id).mutex);
  return shard_of(id).take(id);
}

void Caller::for_each(const std::function<void(Operation&)>& visit) const {
  std::vector<OperationPtr> slice;
  for (Shard& shard : shards_) {
    for (std::size_t next = 0, end = SIZE_MAX; next < end; slice.clear()) {
      std::unique_lock lock(shard.mutex);
      for (end = std::min(end, shard.slots.size()); next < end && slice.size() < slice_size; ++next) {
        if (shard.slots[next]) slice.push_back(shard.slots[next]);
      }
      lock.unlock();
      for (const OperationPtr& operation : slice) visit(*operation);
    }
  }
}

std::vector<std::weak_ptr<EndpointWork>> Caller::operations_of(EndpointState& endpoint) const {
  std::vector<std::weak_ptr<EndpointWork>> all;
  for (std::size_t number = 0; number < operation_shards; ++number) {
    const std::lock_guard lock(shards_[number].mutex);
    for (EndpointWork& work : endpoint.operations[number])
      all.emplace_back(*shards_[number].find(static_cast<Operation&>(work).id_));
  }
  return all;
}

void Caller::on_replies(const Peer& sender, std::span<Arrival> replies) {
  Completions::Batch batch(completions_);
  // Threads that start calls need a shard's lock too, so it is taken once for many replies.
  for (boost::container::static_vector<OperationPtr, 64> calls; !replies.empty(); calls.clear()) {
    Shard& shard = shard_of(replies.front().call);
    std::unique_lock lock(shard.mutex);
    while (calls.size() < std::min(replies.size(), calls.capacity()) && &shard_of(replies[calls.size()].call) == &shard)
      calls.push_back(shard.take(replies[calls.size()].call));
    lock.unlock();
    for (std::size_t i = 0; i < calls.size(); ++i) {
      auto* const call = static_cast<Call*>(calls[i].get());
      call != nullptr ? call->on_reply(sender, std::move(replies[i].body), std::move(calls[i]), batch)
                      : void(++late_replies);
    }
    replies = replies.subspan(calls.size());
  }
}

std::string_view Caller::why_blocking_deadlocks(const Route* route) const {
  if (IoScope::is_entered()) return "it is made on an I/O thread";
  const MessageLoop* loop = MessageLoop::current();
  if (loop == nullptr || route == nullptr) return {};
  const EndpointState* maker = HandlerScope::endpoint();
  const Caller& home = maker == nullptr ? *this : maker->home();  // The ref may be another env's.
  if (const auto link = route->remembered(); link && link->peer() != home.peers().self()) return {};
  const auto target = home.find_inbox_(route->lane);
  if (!target) return {};
  const bool is_own_inbox = maker != nullptr && &maker->inbox() == target.get() && target->is_serial();
  const bool is_only_thread = target->loop().get() == loop && loop->thread_count() == 1;
  if ((!is_own_inbox && !is_only_thread) || peers().peer_of(*route) != home.peers().self()) return {};
  return is_own_inbox ? "it is made by that endpoint, which handles one message at a time"
                      : "it is made on the only thread of that endpoint's loop (spark.rpc.netty.dispatcher.numThreads)";
}

void Caller::abort_at(ShutdownStep step) {
  if (step == ShutdownStep::endpoints_stopped) has_stopped_timers_ = true;
  for_each([step](Operation& operation) {
    if (step == ShutdownStep::given_up || operation.is_aborted_at(step)) operation.abort(Abort::env_stopped);
  });
}

void Caller::expire() {
  const TimePoint time = now();
  std::vector<OperationPtr> due;
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    for (auto& heap = shard.deadlines; !heap.empty() && due.size() < slice_size; heap.pop_back()) {
      const bool is_stale = shard.is_stale(heap.front());
      if (!is_stale && heap.front().first > time) break;
      if (!is_stale) due.push_back(*shard.find(heap.front().second));
      std::ranges::pop_heap(heap, std::greater());
    }
    shard.alarm = shard.deadlines.empty() ? never : shard.deadlines.front().first;
    alarm_->wake_at(shard.alarm);
  }
  for (const OperationPtr& operation : due) operation->abort(Abort::timeout);
}

void Caller::shrink() {
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    while (!shard.slots.empty() && !shard.slots.back()) shard.slots.pop_back();
    std::erase_if(shard.free_slots, [&](std::uint32_t slot) { return slot >= shard.slots.size(); });
    shard.slots.shrink_to_fit();
    shard.free_slots.shrink_to_fit();
    shard.drop_stale_deadlines();
    shard.deadlines.shrink_to_fit();
  }
}

}  // namespace rpcenv::detail
