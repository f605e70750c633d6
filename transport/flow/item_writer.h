#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "serialization/base/mutex.h"
#include "transport/flow/budget.h"
#include "transport/flow/item_reader.h"

namespace rpcenv {

/// The sending half of a stream's end: its credit, and the writes that wait for more. Any thread may call it.
class ItemWriter {
 public:
  /// Gets the error if the stream failed first. It runs with no lock held.
  using AfterLast = std::function<void(const std::optional<RpcError>&)>;

  ItemWriter(Stream& stream, TransportListener& listener) : stream_(stream), listener_(listener) {}

  void attach(std::shared_ptr<Link> link, StreamEndId id);
  /// Whether the reader has given any credit.
  bool has_heard() const;
  /// How many items it has given to the link.
  std::uint64_t writes() const;
  void add_credit(std::size_t bytes);
  /// Gives back the credit above `stream_window`, if nothing was written since the last call.
  void return_idle_credit();
  /// Tries the writes that wait again.
  void resume();

  // These throw why the stream takes no more. With no `item`, they only see to it that one of `size` would not wait.
  /// False if it would have to wait.
  bool try_write(const BodyPtr& item, std::size_t size, Flush flush);
  /// The listener hears that `ticket` is admitted, or else undelivered.
  void write(BodyPtr item, std::size_t size, CallId ticket);

  /// It takes no more. Once the writes that wait are done, an asker's signals the end, and `then` is called.
  void finish(AfterLast then = {});
  /// For an asker that no longer reads: after its last item and the end, it signals that, and calls `then` with its
  /// call. False, and nothing happens, unless it has written items and been told to finish.
  [[nodiscard]] bool release(std::function<void(CallId)> then);
  /// For the handler of that stream. Its writes succeed and go nowhere while it is still reading, and then fail it.
  void discard_the_rest();
  bool discards() const { return discards_.load(); }
  /// Fails the writes that wait, and all later ones. `items` is about those that the link has not yet written.
  void fail(const RpcError& why, Items items);

 private:
  struct Write {
    BodyPtr item;
    std::size_t size;
    CallId ticket;
  };

  void check_open() const;
  void discard();
  void set_waits_for_credit(bool waits);
  bool has_room_for(std::size_t cost);
  bool send_if_paid(const BodyPtr& item, std::size_t size, Flush flush);
  void send_waiting();
  void fail_locked(const RpcError& why);
  void tell_of_last();

  Stream& stream_;
  TransportListener& listener_;
  alignas(64) mutable Mutex mutex_;
  std::shared_ptr<Link> link_;
  StreamEndId id_;
  std::size_t credit_ = 0;
  Reservation room_;  // Among the link's unsent items, for the next one.
  std::list<Write> waiting_;
  bool has_heard_ = false;
  bool has_asked_ = false;  // For the first that waits.
  bool is_idle_ = false;
  bool is_finishing_ = false;
  bool has_finished_ = false;
  std::uint64_t writes_ = 0;
  bool is_released_ = false;
  std::atomic<bool> discards_ = false;
  std::uint64_t reads_seen_ = 0;
  std::size_t discarded_since_read_ = 0;
  AfterLast after_last_;
  std::optional<RpcError> error_;
};

}  // namespace rpcenv
