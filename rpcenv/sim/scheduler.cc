#include "rpcenv/sim/scheduler.h"

#include <unistd.h>

#include <algorithm>

#include <rpcenv/sim.h>

#include "rpcenv/calls/handler_scope.h"
#include "serialization/base/text.h"
#include "transport/network.h"

namespace rpcenv::sim {
namespace {

// So many tasks at one instant are taken for a loop that will never let the clock move.
constexpr std::uint64_t most_tasks_at_once = 1'000'000;

thread_local VirtualThread* this_thread = nullptr;

constexpr std::string_view foreign_thread =
    "a thread that the cluster did not start has called it or one of its envs; in a simulation, use an isolated "
    "endpoint or `executor()` in place of a thread of your own";

}  // namespace

VirtualThread::VirtualThread(Process* owner, std::string called) : process(owner), name(std::move(called)) {
  ::sem_init(&may_run, 0, 0);
}

VirtualThread::~VirtualThread() { ::sem_destroy(&may_run); }

std::shared_ptr<std::atomic<std::uint64_t>> Scheduler::progress_of_this_thread() {
  thread_local std::weak_ptr<std::atomic<std::uint64_t>> shared;
  auto progress = shared.lock();
  if (!progress) shared = progress = std::make_shared<std::atomic<std::uint64_t>>();
  return progress;
}

// Under the lock. Null, and a failure, for a thread that is not the cluster's.
VirtualThread* Scheduler::caller() {
  if (this_thread != nullptr && (this_thread == holder_ || is_abandoned_)) return this_thread;
  if (std::this_thread::get_id() == test_id_) return &test_;
  if (!failure_) failure_ = foreign_thread;
  return nullptr;
}

std::uint64_t Scheduler::below(std::uint64_t bound) {
  const std::lock_guard lock(mutex_);
  return random_() % bound;
}

Scheduler::EventId Scheduler::at(TimePoint time, Process* process, Kind kind, std::function<void()> event) {
  const std::lock_guard lock(mutex_);
  const EventId id(time, ++last_event_);
  if (is_closed_ || time == never) return id;
  if (caller() == &test_ && !IoScope::is_entered()) {
    ++*progress_;
    tasks_at_this_time_ = 0;
  }
  Task task{.process = process, .event = std::move(event), .is_routine = kind == Kind::routine};
  time <= now() ? due_.push_back(std::move(task)) : void(events_.emplace(id, std::move(task)));
  return id;
}

void Scheduler::cancel(const EventId& event) {
  Lock lock(mutex_);
  const auto cancelled = events_.extract(event);
  lock.unlock();
}

void Scheduler::resume(Process& process) {
  const std::lock_guard lock(mutex_);
  process.is_frozen = false;
  std::ranges::move(std::exchange(process.held, {}), std::back_inserter(due_));
}

std::shared_ptr<VirtualThread> Scheduler::start_thread(Process* process, const std::string& name,
                                                       std::function<void()> body) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return nullptr;
  caller();
  auto thread = std::make_shared<VirtualThread>(
      process, process == nullptr ? name : fmt::format("{}'s thread {}", process->name, quote(name)));
  thread->real = std::thread(&Scheduler::work, this, thread, std::move(body));
  threads_.push_back(thread);
  due_.push_back({process, thread.get()});
  return thread;
}

void Scheduler::work(const std::shared_ptr<VirtualThread>& self, std::function<void()> body) {
  this_thread = self.get();
  await_turn(*self);
  std::exchange(body, nullptr)();
  self->has_ended = true;
  wake(self.get(), Runtime::Wake::all);
  Lock lock(mutex_);
  switch_thread(lock, *self);
}

void Scheduler::join(const VirtualThread& thread) {
  Lock lock(mutex_);
  if (thread.has_ended || &thread == this_thread) return;
  // This is a destructor, so a failure waits for the test's next call.
  std::optional<std::string> failure;
  for (VirtualThread* self = caller(); self != nullptr && !thread.has_ended && !is_abandoned_;) {
    if (self == &test_ && failure_) failure = std::exchange(failure_, std::nullopt);
    block(lock, *self, &thread, {});
  }
  if (failure) failure_ = std::move(failure);
}

void Scheduler::wait(const void* signal, TimePoint limit, const WaitReason& reason) {
  Lock lock(mutex_);
  VirtualThread* const self = caller();
  if (self == nullptr) throw Error(std::string(foreign_thread));
  if (is_closed_) throw Error("the cluster has ended, so nothing can answer a blocking call");
  const bool is_test = self == &test_;
  if (is_test) throw_if_failed(lock);

  const EventId timeout(limit, ++last_event_);
  if (limit != never) {
    events_.emplace(timeout,
                    Task{.process = self->process, .event = [this, signal] { wake(signal, Runtime::Wake::all); }});
  }
  const TimePoint began = now();
  const Duration known = reason.ends_within == Duration::max() ? Duration::zero() : reason.ends_within;
  if (is_test && limit == never) wakes_test_at_ = after(after(began, known), patience_);
  const bool was_woken = block(lock, *self, signal, reason);
  events_.erase(timeout);
  if (!is_test) return;

  wakes_test_at_ = never;
  throw_if_failed(lock);
  if (was_woken) return;
  lock.unlock();
  throw_stuck(fmt::format("the test has waited {} of simulated time for {}", describe(now() - began),
                          reason.describe ? reason.describe() : "an env"));
}

// False if the test resumes without being woken, because the cluster has failed or `Options::patience` has passed.
bool Scheduler::block(Lock& lock, VirtualThread& self, const void* signal, const WaitReason& reason) {
  self.signal = signal;
  self.reason = &reason;
  blocked_[signal].push_back(&self);
  switch_thread(lock, self);
  self.reason = nullptr;
  const bool was_woken = self.signal == nullptr;
  if (!was_woken) unblock(self);
  if (&self == &test_) std::erase_if(due_, [&](const Task& task) { return task.thread == &self; });
  return was_woken;
}

void Scheduler::unblock(VirtualThread& thread) {
  const auto line = blocked_.find(std::exchange(thread.signal, nullptr));
  std::erase(line->second, &thread);
  if (line->second.empty()) blocked_.erase(line);
}

void Scheduler::wake(const void* signal, Runtime::Wake whom) {
  const std::lock_guard lock(mutex_);
  if (!is_closed_) caller();
  for (auto line = blocked_.find(signal); line != blocked_.end(); line = blocked_.find(signal)) {
    VirtualThread& thread = *line->second[random_() % line->second.size()];
    unblock(thread);
    due_.push_back({thread.process, &thread});
    if (whom == Runtime::Wake::one) return;
  }
}

void Scheduler::yield() {
  Lock lock(mutex_);
  due_.push_back({this_thread->process, this_thread});
  switch_thread(lock, *this_thread);
}

void Scheduler::switch_thread(Lock& lock, VirtualThread& self) {
  VirtualThread* next = nullptr;
  while (next == nullptr && !is_abandoned_) next = is_stepping_ || failure_ ? &test_ : run_next(lock);
  if (next == &self || (is_abandoned_ && &self == &test_)) return;
  if (next != nullptr) holder_ = next;
  const bool ends = self.has_ended && next != nullptr;
  if (ends) {
    const auto found = std::ranges::find(threads_, &self, &std::shared_ptr<VirtualThread>::get);
    just_ended_ = std::move(*found);
    threads_.erase(found);
  }
  lock.unlock();
  if (next != nullptr) ::sem_post(&next->may_run);
  if (ends) return;
  await_turn(self);
  lock.lock();
}

void Scheduler::await_turn(VirtualThread& self) {
  TEMP_FAILURE_RETRY(::sem_wait(&self.may_run));
  // So that not even the destructors of its thread-local variables run beside this thread.
  if (const auto ended = std::exchange(just_ended_, nullptr)) ended->real.join();
}

// Runs one event or moves the clock, unless it returns a thread to run instead.
VirtualThread* Scheduler::run_next(Lock& lock) {
  if (due_.empty()) return move_clock(wakes_test_at_) ? nullptr : &test_;
  ++*progress_;
  if (++tasks_at_this_time_ > most_tasks_at_once) {
    tasks_at_this_time_ = 0;
    failure_ = fmt::format(
        "the clock cannot move, since there has been work to do for {} steps in a row; some handlers keep each other "
        "busy without waiting",
        most_tasks_at_once);
  }
  std::swap(due_[random_() % due_.size()], due_.back());
  Task task = std::move(due_.back());
  due_.pop_back();
  if (task.process != nullptr && task.process->is_frozen) {
    task.process->held.push_back(std::move(task));
    return nullptr;
  }
  if (task.thread != nullptr) return task.thread;
  lock.unlock();
  try {
    const IoScope io;
    const detail::HandlerScope nobody(nullptr, true);
    std::exchange(task.event, nullptr)();
  } catch (const std::exception& error) {
    fail(fmt::format("a step of the simulated network threw: {}", error.what()));
  }
  lock.lock();
  return nullptr;
}

// To the next events. False if there are none by `end`, which it then moves to.
bool Scheduler::move_clock(TimePoint end) {
  ++*progress_;
  tasks_at_this_time_ = 0;
  const TimePoint next = events_.empty() ? never : events_.begin()->first.first;
  if (std::min(next, end) != never) now_ = std::max(now(), std::min(next, end));
  if (next > end || next == never) return false;
  while (!events_.empty() && events_.begin()->first.first == next)
    due_.push_back(std::move(events_.extract(events_.begin()).mapped()));
  return true;
}

void Scheduler::run_until(TimePoint end) {
  Lock lock(mutex_);
  wakes_test_at_ = end;
  switch_thread(lock, test_);
  wakes_test_at_ = never;
  throw_if_failed(lock);
}

bool Scheduler::step(TimePoint end) {
  Lock lock(mutex_);
  throw_if_failed(lock);
  if (due_.empty()) return move_clock(end);
  if (VirtualThread* const thread = run_next(lock)) {
    is_stepping_ = true;
    holder_ = thread;
    lock.unlock();
    ::sem_post(&thread->may_run);
    await_turn(test_);
    lock.lock();
    is_stepping_ = false;
  }
  throw_if_failed(lock);
  return true;
}

bool Scheduler::is_idle() const {
  const std::lock_guard lock(mutex_);
  return due_.empty() && std::ranges::all_of(events_, [](const auto& event) { return event.second.is_routine; });
}

void Scheduler::fail(std::string trouble) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(trouble);
}

void Scheduler::throw_if_failed(Lock& lock) {
  if (!failure_) return;
  const std::string trouble = is_abandoned_ ? *failure_ : *std::exchange(failure_, std::nullopt);
  lock.unlock();
  throw_stuck(trouble);
}

void Scheduler::throw_stuck(const std::string& trouble) {
  std::string text = trouble;
  Lock lock(mutex_);
  for (const auto& thread : threads_) {
    if (thread->reason != nullptr && thread->reason->describe)
      text += fmt::format("\n  {} waits for {}", thread->name, thread->reason->describe());
  }
  lock.unlock();
  throw Error(explain_ ? text + explain_() : text);
}

void Scheduler::check_is_test(std::string_view action) const {
  if (std::this_thread::get_id() == test_id_ && !IoScope::is_entered()) return;
  throw Error(
      fmt::format("only the thread that made the cluster may call {}; a handler can use env.sleep_sync", action));
}

bool Scheduler::close() {
  Lock lock(mutex_);
  if (!threads_.empty()) return false;
  is_closed_ = true;
  explain_ = nullptr;
  const auto events = std::exchange(events_, {});
  const auto due = std::exchange(due_, {});
  lock.unlock();
  return true;
}

std::optional<std::string> Scheduler::holder() const {
  const std::lock_guard lock(mutex_);
  return holder_ == &test_ ? std::nullopt : std::optional(holder_->name);
}

void Scheduler::abandon(std::uint64_t seen) {
  const std::lock_guard lock(mutex_);
  if (progress() != seen || holder_ == &test_ || is_abandoned_.exchange(true)) return;
  ::sem_post(&test_.may_run);
}

}  // namespace rpcenv::sim
