#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "serialization/message/body.h"

namespace rpcenv {

/// Bytes on their way to one socket. Small pieces are copied together, and large ones are written from their message.
/// It keeps all of them until it is cleared. For one thread at a time.
class WriteBatch {
 public:
  /// The bytes not yet consumed.
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// Appends `size` bytes for the caller to fill at once.
  std::byte* extend(std::size_t size) {
    if (copied_size_ + size > copied_.size()) copied_.resize(2 * (copied_size_ + size));
    size_ += size;
    __builtin_prefetch(copied_.data() + std::min(copied_size_ + 512, copied_.size()), 1);  // The writer had it last.
    return copied_.data() + std::exchange(copied_size_, copied_size_ + size);
  }
  void append(ByteView bytes) { std::copy(bytes.begin(), bytes.end(), extend(bytes.size())); }
  void append(const BodyPtr& body, std::size_t offset, std::size_t length);

  /// Fills `pieces` with the next bytes to write, and returns how many it used.
  std::size_t peek(std::span<ByteView> pieces) const;
  void consume(std::size_t bytes);

  /// Undoes every `consume`.
  void rewind();
  void clear();
  /// Gives back the memory of a batch that is clear.
  void shrink();

 private:
  // Copied bytes up to `copied_end`, and then a stretch of a message.
  struct Reference {
    std::size_t copied_end;
    ByteView bytes;
    BodyPtr owner;
  };

  // How far it has been consumed.
  struct Cursor {
    std::size_t copied = 0;
    std::size_t reference = 0;
    std::size_t in_reference = 0;
    std::size_t consumed = 0;
  };

  std::vector<std::byte> copied_;
  std::size_t copied_size_ = 0;
  std::vector<Reference> references_;
  Cursor cursor_;
  std::size_t size_ = 0;
};

}  // namespace rpcenv
