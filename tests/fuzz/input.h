#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

/// Each target defines this. It aborts, or a sanitizer does, on a finding.
void fuzz(std::string_view input);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
