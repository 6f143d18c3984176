#pragma once

#include <cstdint>

namespace nnladder {

enum class Precision : std::uint8_t { kFp64, kFp32, kTf32, kBf16 };

}  // namespace nnladder
