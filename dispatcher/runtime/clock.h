#pragma once

#include <chrono>

namespace rpcenv {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

inline constexpr TimePoint never = TimePoint::max();

/// The system's own. An env reads the time from its `Runtime`, which may be simulated.
inline TimePoint real_now() { return std::chrono::steady_clock::now(); }

/// `start + wait`, or `never` if that would overflow.
constexpr TimePoint after(TimePoint start, Duration wait) { return wait >= never - start ? never : start + wait; }

}  // namespace rpcenv
