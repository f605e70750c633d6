#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace rpcenv {

/// One `T` per key, for as long as anyone holds it. Any thread may call it.
template <typename Key, typename T, typename Hash = std::hash<Key>>
class WeakRegistry {
 public:
  template <typename... Arguments>
  std::shared_ptr<T> find_or_make(const Key& key, Arguments&&... arguments) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 1;
    }
    std::weak_ptr<T>& entry = entries_[key];
    std::shared_ptr<T> found = entry.lock();
    if (!found) entry = found = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    return found;
  }

  /// Null if nobody holds one.
  std::shared_ptr<T> find(const Key& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

  std::vector<std::shared_ptr<T>> all() const {
    std::vector<std::shared_ptr<T>> held;
    const std::lock_guard lock(mutex_);
    for (const auto& entry : entries_) {
      if (auto found = entry.second.lock()) held.push_back(std::move(found));
    }
    return held;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<Key, std::weak_ptr<T>, Hash> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace rpcenv
