// Sizes beyond these are refused before anything is allocated. docs/data.md and docs/models.md list them.
#pragma once

#include <cstdint>

namespace nnladder::limits {

constexpr std::int64_t kFileBytes = std::int64_t{16} << 30;  // after decompression
// Beyond kHarmlessBytes, a file may unpack to at most kExpansion times its size. Real data reaches about 20.
constexpr std::int64_t kHarmlessBytes = 128 << 20;
constexpr std::int64_t kExpansion = 200;
constexpr std::int64_t kPicturePixels = 64'000'000;
constexpr std::int64_t kColumns = 1 << 20;
constexpr std::int64_t kSamples = 1'000'000'000;
constexpr std::int64_t kValuesPerSample = 1 << 24;  // in the input or in any layer's output
constexpr std::int64_t kClasses = 100'000;
constexpr std::int64_t kLayers = 1000;
constexpr std::int64_t kResidualDepth = 8;  // of one inside another
constexpr std::int64_t kLayerWidth = 1 << 20;
constexpr std::int64_t kWindow = 255;  // a kernel's or pool's side, a stride, a padding
constexpr std::int64_t kBins = 1024;
constexpr std::int64_t kMembers = 1024;  // of an ensemble
constexpr std::int64_t kParameters = 1'000'000'000;
constexpr std::int64_t kValuesPerBatch = 2'000'000'000;  // of one layer: kernels index with 32 bits

}  // namespace nnladder::limits
