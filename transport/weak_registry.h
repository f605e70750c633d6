#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "serialization/text.h"

namespace rpcenv {

/// One `T` per name, for as long as anyone holds it. Any thread may call it.
template <typename T>
class WeakRegistry {
 public:
  template <typename... Arguments>
  std::shared_ptr<T> find_or_make(std::string_view name, Arguments&&... arguments) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 1;
    }
    std::weak_ptr<T>& entry = entries_[std::string(name)];
    std::shared_ptr<T> found = entry.lock();
    if (!found) entry = found = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    return found;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<T>> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace rpcenv
