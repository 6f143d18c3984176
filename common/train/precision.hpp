#pragma once

#include <cstdint>

namespace nnladder {

enum class Precision : std::uint8_t { kFp64, kFp32, kTf32, kBf16, kFp16 };

constexpr bool uses_tensor_cores(Precision precision) { return precision >= Precision::kTf32; }

// The magnitudes that FP16 holds with all of its 11 bits.
constexpr double kSmallestFp16 = 0x1p-14;
constexpr double kLargestFp16 = 65504;

}  // namespace nnladder
