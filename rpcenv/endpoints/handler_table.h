#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include <boost/unordered/unordered_flat_map.hpp>

#include <rpcenv/detail/handler.h>

#include "serialization/base/text.h"
#include "serialization/message/body.h"

namespace rpcenv::detail {

/// One endpoint's handlers of one kind: for asks, or for one-way messages. Any thread may read it while none adds.
class HandlerTable {
 public:
  /// Throws `invalid_argument` if there is one already.
  void add(const HandlerKey& key, std::unique_ptr<Handler> handler);
  /// Null if there is none.
  Handler* find(const Body& message) const;

  /// Such as "messages of type @0x..." or "the method 'greet'".
  static std::string describe(const Body& message);

 private:
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<Handler>> by_type_;
  std::unordered_map<std::string, std::unique_ptr<Handler>, TextHash, std::equal_to<>> by_method_;
};

}  // namespace rpcenv::detail
