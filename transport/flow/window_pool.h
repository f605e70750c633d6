#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>

namespace rpcenv {

/// The credit that each direction of a stream starts with.
inline constexpr std::size_t stream_window = std::size_t{16} << 10U;

/// Lends the readers of one link's streams what their windows have beyond `stream_window`. Any thread may call it.
class WindowPool {
 public:
  explicit WindowPool(std::size_t limit) : limit_(limit) {}

  /// A fair share leaves room for one more borrower.
  enum class Share : std::uint8_t { fair, all };

  /// Replaces one reader's `loan` by its share, as far as that is free, but by no less than `least` and no more than
  /// `most`.
  std::size_t adjust(std::size_t loan, std::size_t least, std::size_t most, Share share) {
    const std::lock_guard lock(mutex_);
    lent_ -= loan;
    borrowers_ -= loan > 0 ? 1 : 0;
    const std::size_t ceiling = share == Share::fair ? limit_ / (borrowers_ + 2) : limit_;
    loan = std::clamp(std::min(ceiling, limit_ - std::min(limit_, lent_)), least, most);
    lent_ += loan;
    borrowers_ += loan > 0 ? 1 : 0;
    return loan;
  }

 private:
  const std::size_t limit_;
  std::mutex mutex_;
  std::size_t lent_ = 0;
  std::size_t borrowers_ = 0;
};

}  // namespace rpcenv
