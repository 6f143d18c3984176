// How a block holds its images' way through a CNN's convolutions. persistent/cnn/kernel.cu explains the
// algorithm.
#pragma once

#include <optional>
#include <string>

#include "common/model/layout.hpp"
#include "v4_fused_streams/gemm/divisor.cuh"
#include "v4_fused_streams/tiles/shared.cuh"

namespace nnladder::v4::conv {

constexpr int kMostLevels = 4;
constexpr int kMostChannels = 64;
constexpr int kSliceChannels = 32;  // as many as a warp takes at a time
constexpr int kMostBatch = 4096;
constexpr int kWarps = 16;
constexpr int kTurnPixels = 32;     // as many as a warp takes at a time
constexpr int kGradientChunks = 6;  // of a filter, likewise for its weight gradient
constexpr int kWindowEntryBytes = 8;

// Shared memory starts with a widest pixel of zeros, a chunk of ones, and a few words for the kernel.
constexpr int kZeros = 0;
constexpr int kOnes = kMostChannels / 8 * kChunkBytes;
constexpr int kKernelWords = kOnes + kChunkBytes;
constexpr int kFirstBuffer = 256;

// A block's images in shared memory, each with a border of zeros.
struct Images {
  int offset = 0;
  int height = 0;  // without the border
  int width = 0;
  int border = 0;
  int pixel_bytes = 0;
  int line_bytes = 0;
  int image_bytes = 0;
  PixelGrid bordered{1, 1};
  Divisor chunks{1};  // a pixel

  // Counted from the image's own corner, or from the border's.
  __device__ int inside(int image, int y, int x) const { return at(image, y + border, x + border); }
  __device__ int at(int image, int y, int x) const {
    return offset + image * image_bytes + y * line_bytes + x * pixel_bytes;
  }
  __device__ int in_window(int pixel) const { return pixel / 2 * line_bytes + pixel % 2 * pixel_bytes; }
};

// A convolution with its activation and, if it has one, its 2x2 pool.
struct Level {
  Images input;
  Images gradients;  // by the convolution's output; without a pool, they overwrite the next level's input
  bool pooled = false;
  int padding = 0;
  Divisor taps_across{1};    // 1 for the first level, whose input is already an im2col across
  int kernel = 0;            // taps down
  int chunks = 0;            // of a filter
  Divisor filter_chunks{1};  // the same
  int channels = 0;
  int pitch = 0;
  PixelGrid outputs{1, 1};
  PixelGrid windows{1, 1};  // of the pool, or the outputs again
  Activation activation = Activation::kLinear;
  int weights = 0;       // offset in the Layout
  int filters = 0;       // offset in shared memory
  int filter_bytes = 0;  // from one to the next there
  int chunk_table = 0;   // offsets of the tables in shared memory
  int reverse_table = 0;
  int window_table = 0;
  Divisor gradient_turns{1};  // slices times groups of kGradientChunks
  int gradient_splits = 1;

  __device__ int parameters() const { return pitch * (chunks * 8 + 1); }
  double flops() const { return 2.0 * outputs.height.value() * outputs.width.value() * pitch * chunks * 8; }
};

struct Plan {
  Level levels[kMostLevels];
  int count = 0;
  int images = 0;      // a block
  int parameters = 0;  // of all levels, which come first in the Layout
  // The second level's gradients lie over the first one's input and filters, which the backward pass then
  // loads last.
  bool overlaid = false;
  int scratch = 0;  // offset of room for the warps' parts of a sum, over whatever is not needed then
  int forward_bytes = 0;
  int backward_bytes = 0;
};

constexpr LayoutOptions kLayout{.alignment = 8, .im2col = InputIm2col::kRows};

// Why the model or the batch is outside the range; empty if it is inside.
std::string limit(const Model& model, int rows, int shared_bytes);

Plan make_plan(const Layout& layout, int rows, int sm_count, int shared_bytes);

// For a block that keeps everything from step to step, and has that much scratch where the last level's
// gradients will be. None if that does not fit.
std::optional<Plan> resident_plan(const Layout& layout, int images, int scratch_bytes, int shared_bytes);

}  // namespace nnladder::v4::conv
