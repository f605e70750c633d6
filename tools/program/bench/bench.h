#pragma once

#include <cstddef>
#include <string>

#include "common/settings.h"

namespace program {

struct LoadOptions {
  int port = 0;
  std::string kind;
  std::size_t bytes = 0;
  std::size_t window = 0;
  double seconds = 0;
  int pause_us = 0;  ///< How long to sleep after each reply.
};

/// These return the exit status, or throw for a failure.
int run_bench_serve(int port, const CommonOptions& common);
int run_bench_load(const LoadOptions& options, const CommonOptions& common);

}  // namespace program
