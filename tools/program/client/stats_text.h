#pragma once

#include <string>

#include <rpcenv/stats.h>

namespace program {

/// A snapshot as `rpcenv stats` prints it after the env's name: the totals and problems, and then tables.
std::string text_of(const rpcenv::EnvStats& stats);

}  // namespace program
