#pragma once

#include <chrono>

namespace rpcenv {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

inline constexpr TimePoint never = TimePoint::max();

inline TimePoint now() { return std::chrono::steady_clock::now(); }

/// `start + wait`, or `never` if that would overflow.
constexpr TimePoint after(TimePoint start, Duration wait) { return wait >= never - start ? never : start + wait; }

}  // namespace rpcenv
