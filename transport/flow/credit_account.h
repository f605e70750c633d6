#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "transport/flow/budget.h"

namespace rpcenv {

/// The receiver's record of one sender's credit, for a lane or for one direction of a stream.
///
/// The sender may have `window` bytes, and `extension` more. Each of those bytes is unspent credit, or is in a message
/// that has not been consumed, or is owed to the sender. Its owner's lock guards it, except where it says otherwise.
class CreditAccount {
 public:
  /// The sender has no credit until the first `refund`.
  explicit CreditAccount(std::size_t window) : window_(window) {}

  std::size_t window() const { return window_; }
  /// Totals since the start. These three need no lock.
  std::uint64_t granted() const { return granted_.load(); }
  std::uint64_t spent() const { return spent_.load(); }
  std::uint64_t credit() const { return granted() - spent(); }
  std::size_t owed() const { return window_ + extension.size() - outstanding_; }

  /// The sender spends credit. False if it has too little. It needs no lock, but is for one thread at a time.
  [[nodiscard]] bool charge(std::size_t cost) {
    if (credit() < cost) return false;
    spent_.store(spent_.load(std::memory_order_relaxed) + cost, std::memory_order_release);
    return true;
  }
  void consume(std::size_t cost) { outstanding_ -= cost; }
  /// Returns what is owed, which the caller must send as credit.
  std::size_t refund() {
    const std::size_t bytes = owed();
    granted_ += bytes;
    outstanding_ += bytes;
    return bytes;
  }
  /// How small the extension can become by not refunding what is owed.
  std::size_t extension_in_use() const { return extension.size() - std::min(extension.size(), owed()); }
  void shrink_extension() { extension.resize(extension_in_use()); }

  /// The sender returns credit. False unless it has that much above the window. From the thread that charges.
  [[nodiscard]] bool take_back(std::size_t bytes) {
    if (bytes > extension.size() || credit() < window_ + bytes) return false;
    granted_ -= bytes;
    outstanding_ -= bytes;
    extension.resize(extension.size() - bytes);
    return true;
  }

  alignas(64) Reservation extension;

 private:
  const std::size_t window_;
  std::size_t outstanding_ = 0;  // Granted, and not yet consumed.
  // The thread that charges uses only these, so they have their own cache line.
  alignas(64) std::atomic<std::uint64_t> granted_ = 0;
  std::atomic<std::uint64_t> spent_ = 0;
};

}  // namespace rpcenv
