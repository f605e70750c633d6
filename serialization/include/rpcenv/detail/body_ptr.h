#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>

namespace rpcenv::detail {

class Body;
void intrusive_ptr_add_ref(const Body* body) noexcept;
void intrusive_ptr_release(const Body* body) noexcept;

using BodyPtr = boost::intrusive_ptr<const Body>;

}  // namespace rpcenv::detail
