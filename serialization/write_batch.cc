#include "serialization/write_batch.h"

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
  std::size_t from = next_copied_;
  const auto add = [&](ByteView piece) {
    if (!piece.empty() && count < pieces.size()) pieces[count++] = piece;
  };
  for (std::size_t i = next_reference_; i < references_.size() && count < pieces.size(); ++i) {
    add(ByteView(copied_).subspan(from, references_[i].copied_end - from));
    add(references_[i].bytes);
    from = references_[i].copied_end;
  }
  add(ByteView(copied_).first(copied_size_).subspan(from));
  return count;
}

void WriteBatch::consume(std::size_t bytes) {
  size_ -= bytes;
  if (size_ == 0) {
    references_.clear();
    copied_size_ = next_copied_ = next_reference_ = 0;
    return;
  }
  for (; next_reference_ < references_.size(); ++next_reference_) {
    Reference& reference = references_[next_reference_];
    const std::size_t copied = std::min(bytes, reference.copied_end - next_copied_);
    const std::size_t referenced = std::min(bytes - copied, reference.bytes.size());
    next_copied_ += copied;
    reference.bytes = reference.bytes.subspan(referenced);
    bytes -= copied + referenced;
    if (!reference.bytes.empty()) return;
    reference.owner.reset();
  }
  next_copied_ += bytes;
}

void WriteBatch::shrink() {
  if (empty()) *this = {};
}

}  // namespace rpcenv
