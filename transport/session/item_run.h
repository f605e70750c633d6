#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "transport/flow/stream.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {

/// Gathers the items that come for one stream in a row, so that they cost one look-up, one lock and at most one
/// wake-up. For one thread at a time.
class ItemRun {
 public:
  explicit ItemRun(StreamTable& streams) : streams_(streams) {}

  /// Makes it the run of the items from that end. Returns their stream, or null if the stream has ended.
  Stream* select(StreamEndId from) {
    if (from_ != from) {
      flush();
      from_ = from;
      stream_ = streams_.find(from.other_end());
    }
    return stream_.get();
  }

  void add(StreamEndId from, BodyPtr item) {
    if (select(from) != nullptr) items_.push_back(std::move(item));
  }

  void flush() {
    if (!from_) return;
    if (!items_.empty()) stream_->reader.push(items_);
    items_.clear();
    stream_.reset();
    from_.reset();
  }

  void shrink() { items_.shrink_to_fit(); }

 private:
  StreamTable& streams_;
  std::optional<StreamEndId> from_;
  std::shared_ptr<Stream> stream_;
  std::vector<BodyPtr> items_;
};

}  // namespace rpcenv
