#pragma once

#include <memory>

#include "transport/flow/item_reader.h"
#include "transport/flow/item_writer.h"

namespace rpcenv {

/// One end of a stream, which is an ask with items in either direction. It knows the items, and the layer above
/// knows the ask. Any thread may call it.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  /// `listener` outlives it.
  explicit Stream(TransportListener& listener) : reader(*this, listener), writer(*this, listener) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream();

  /// Ends the stream, and its ask, from this end. With no lock held.
  virtual void abort(const RpcError& why) = 0;

  /// A write waits, and the reader has no room for the other end's next item. Under the transport's locks.
  virtual void on_both_blocked() {}

  /// Pins it to `link`, unless it is pinned already or has been closed. Throws `overloaded` past the limit of streams.
  void attach(Link& link, StreamEndId id);
  /// Leaves its link, so that another may be attached. False if items may have moved, or it has been closed.
  [[nodiscard]] bool detach();
  /// Leaves its link for good.
  void close();

  ItemReader reader;
  ItemWriter writer;
  bool is_download = false;  ///< Set before it is opened.

 private:
  void leave_link();

  Mutex mutex_;
  Link* link_ = nullptr;  // The halves keep it alive.
  StreamEndId id_;
  bool is_closed_ = false;
};

}  // namespace rpcenv
