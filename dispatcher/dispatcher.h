#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dispatcher/inbox.h"
#include "serialization/base/text.h"

namespace rpcenv {

/// The one registry of an env's endpoints, which puts messages into their inboxes by name. `Endpoint` is a `Recipient`
/// with an `inbox()`.
///
/// An endpoint has its name from `add` to `stop`, and its registration number until `remove`.
/// Any thread may call it.
template <typename Endpoint>
class Dispatcher {
 public:
  using EndpointPtr = std::shared_ptr<Endpoint>;

  /// Lets `loop` run the endpoint's inbox, beginning with `on_start`. The name and the number must be free.
  void add(const std::string& name, std::uint64_t registration, const EndpointPtr& endpoint,
           std::shared_ptr<MessageLoop> loop) {
    const std::unique_lock lock(mutex_);
    by_registration_.emplace(registration, endpoint);
    by_name_.emplace(name, endpoint);
    endpoint->inbox().start(std::move(loop), endpoint);
  }

  /// Frees the name, and stops the inbox of the endpoint that had it.
  void stop(const std::string& name) {
    const std::unique_lock lock(mutex_);
    if (const auto named = by_name_.extract(name)) named.mapped()->inbox().stop();
  }

  /// From the endpoint's `on_stop`.
  void remove(std::uint64_t registration) {
    const std::unique_lock lock(mutex_);
    by_registration_.erase(registration);
  }

  /// Lets `post_to` post to every endpoint that has a name. It must not call this object.
  template <std::invocable<Endpoint&> Post>
  void post_to_all(Post post_to) const {
    const std::shared_lock lock(mutex_);
    for (const auto& [name, endpoint] : by_name_) post_to(*endpoint);
  }

  /// Null if no endpoint has the name.
  EndpointPtr find(std::string_view name) const {
    const std::shared_lock lock(mutex_);
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  /// The same. `last` is the caller's, for this name alone. It remembers the endpoint, which spares the next call this
  /// object's lock.
  EndpointPtr find(std::string_view name, std::weak_ptr<void>& last) const {
    EndpointPtr endpoint = std::static_pointer_cast<Endpoint>(last.lock());
    if (!endpoint || !endpoint->inbox().is_open()) last = endpoint = find(name);
    return endpoint;
  }

  bool contains(std::uint64_t registration) const {
    const std::shared_lock lock(mutex_);
    return by_registration_.contains(registration);
  }

  /// Stopping ones too, oldest first.
  std::vector<EndpointPtr> all() const {
    const std::shared_lock lock(mutex_);
    std::vector<EndpointPtr> endpoints;
    endpoints.reserve(by_registration_.size());
    for (const auto& [registration, endpoint] : by_registration_) endpoints.push_back(endpoint);
    return endpoints;
  }

 private:
  mutable std::shared_mutex mutex_;
  std::unordered_map<std::string, EndpointPtr, TextHash, std::equal_to<>> by_name_;
  std::map<std::uint64_t, EndpointPtr> by_registration_;
};

}  // namespace rpcenv
