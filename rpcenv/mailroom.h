#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "dispatcher/dispatcher.h"
#include "rpcenv/callback_inbox.h"
#include "rpcenv/dead_letters.h"
#include "rpcenv/outgoing_call.h"
#include "rpcenv/pending_calls.h"
#include "rpcenv/side_thread.h"
#include "transport/context.h"

namespace rpcenv::detail {

/// Where the transport meets the dispatcher: it puts each request, outcome and event into the right inbox.
/// Any thread may call it. It runs none of a user's code, so it may be called under the transport's locks.
class Mailroom final : public TransportListener {
 public:
  Mailroom(const std::string& env_name, const Dispatcher::Options& options);
  ~Mailroom() override;

  void on_arrivals(Link& link, std::span<Arrival> arrivals) override;
  void on_admitted(CallId call) override;
  void on_undelivered(std::string_view lane, Outgoing message, const RpcError& why, OutboxCharge charge = {}) override;
  void on_connected(const Peer& peer) override;
  void on_disconnected(const Peer& peer, const RpcError& why) override;
  void on_warning(const std::string& text) override { warnings.log(text); }

  /// These decide a call that the caller has taken out of `pending`.
  void fail(OutgoingCall call, const RpcError& why);
  void succeed(OutgoingCall send);
  /// Fails an ask, or makes a dead letter of a one-way message.
  void refuse(Arrival request, const RpcError& why);
  /// Destroys work that will not run, on the shared loop if that is still there, since it may hold anything.
  void discard(MessageQueue& work);

  /// From now on a request for no endpoint is told that the env is shutting down. False the second time.
  bool begin_shutdown() { return !stopping_.exchange(true); }
  bool is_stopping() const { return stopping_.load(); }
  /// After `close`, a callback needs the side thread. Throws `io_error` if the system refuses it.
  void check_can_call_back() {
    if (closed_) side_thread->context();
  }
  /// Runs the callbacks that are left, and ends the threads. Not from one of them.
  void close();

  const std::shared_ptr<MessageLoop>& internal_loop() const { return internal_loop_; }

  Warnings warnings;
  Dispatcher dispatcher;
  DeadLetters dead_letters;
  PendingCalls<OutgoingCall> pending;
  ErrorCounts failed_asks;
  std::atomic<std::uint64_t> late_replies = 0;
  const std::shared_ptr<SideThread> side_thread = std::make_shared<SideThread>();

 private:
  class Batch;

  void on_requests(std::span<Arrival> requests);
  void on_replies(const Peer& sender, std::span<Arrival> replies);
  void on_reply(const Peer& sender, Arrival reply, Batch& batch);
  void fail(OutgoingCall call, const RpcError& why, Batch& batch);
  void complete(OutgoingCall call, std::exception_ptr error, BodyPtr reply, Batch& batch);

  const std::shared_ptr<MessageLoop> internal_loop_;
  CallbackInbox callbacks_;
  CallbackInbox futures_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace rpcenv::detail
