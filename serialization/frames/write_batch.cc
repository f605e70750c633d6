#include "serialization/frames/write_batch.h"

namespace rpcenv {
namespace {

constexpr std::size_t max_copied_piece = 4096;

}  // namespace

void WriteBatch::append(const BodyPtr& body, std::size_t offset, std::size_t length) {
  body->visit(offset, length, [&](ByteView piece) {
    if (piece.size() <= max_copied_piece) return append(piece);

    references_.push_back({copied_size_, piece, body});
    size_ += piece.size();
  });
}

std::size_t WriteBatch::peek(std::span<ByteView> pieces) const {
  std::size_t count = 0;
  const auto add = [&](ByteView piece) {
    if (!piece.empty() && count < pieces.size()) pieces[count++] = piece;
  };
  for (Cursor at = cursor_; count < pieces.size(); at = {references_[at.reference].copied_end, at.reference + 1}) {
    const bool is_last = at.reference == references_.size();
    add(ByteView(copied_).first(is_last ? copied_size_ : references_[at.reference].copied_end).subspan(at.copied));
    if (is_last) break;
    add(references_[at.reference].bytes.subspan(at.in_reference));
  }
  return count;
}

void WriteBatch::consume(std::size_t bytes) {
  size_ -= bytes;
  cursor_.consumed += bytes;
  for (; cursor_.reference < references_.size(); ++cursor_.reference, cursor_.in_reference = 0) {
    const Reference& reference = references_[cursor_.reference];
    const std::size_t copied = std::min(bytes, reference.copied_end - cursor_.copied);
    const std::size_t referenced = std::min(bytes - copied, reference.bytes.size() - cursor_.in_reference);
    cursor_.copied += copied;
    cursor_.in_reference += referenced;
    bytes -= copied + referenced;
    if (cursor_.in_reference < reference.bytes.size()) return;
  }
  cursor_.copied += bytes;
}

void WriteBatch::rewind() { size_ += std::exchange(cursor_, {}).consumed; }

void WriteBatch::clear() {
  references_.clear();
  copied_size_ = size_ = 0;
  cursor_ = {};
}

void WriteBatch::shrink() {
  if (empty() && cursor_.consumed == 0) *this = {};
}

}  // namespace rpcenv
