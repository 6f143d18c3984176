// How a block holds its images' way through a CNN's convolutions. stack.cu explains the algorithm.
#pragma once

#include <string>

#include "common/model/layout.hpp"
#include "v4_fused_streams/gemm/divisor.cuh"

namespace nnladder::v4::conv {

constexpr int kMostLevels = 3;
constexpr int kMostChannels = 64;
constexpr int kSliceChannels = 32;  // as many as a warp takes at a time
constexpr int kMostBatch = 4096;
constexpr int kWarps = 16;
constexpr int kChunkBytes = 16;  // eight channels

// Shared memory starts with a widest pixel of zeros and a chunk of ones.
constexpr int kZeros = 0;
constexpr int kOnes = kMostChannels / 8 * kChunkBytes;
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
};

// A convolution with its 2x2 pool and activation.
struct Level {
  Images input;
  Images gradients;        // by the convolution's output
  Divisor taps_across{1};  // 1 for the first level, whose input is already an im2col across
  int kernel = 0;          // taps down
  int chunks = 0;          // of a filter
  int channels = 0;
  int pitch = 0;
  PixelGrid inputs{1, 1};
  PixelGrid outputs{1, 1};
  PixelGrid windows{1, 1};  // of the pool
  Activation activation = Activation::kLinear;
  int weights = 0;       // offset in the Layout
  int filters = 0;       // offset in shared memory
  int filter_bytes = 0;  // from one to the next there
  Divisor filter_chunks{1};
  int chunk_table = 0;  // offsets of the tables in shared memory
  int reverse_table = 0;
  int pixel_table = 0;
};

struct Plan {
  Level levels[kMostLevels];
  int count = 0;
  int images = 0;      // a block
  int parameters = 0;  // of all levels, which come first in the Layout
  // The second level's gradients lie over the first one's input and filters, which the backward pass then
  // loads last.
  bool overlaid = false;
  int forward_bytes = 0;
  int backward_bytes = 0;
};

constexpr LayoutOptions kLayout{.alignment = 8, .im2col = InputIm2col::kRows};

// Why the model or the batch is outside the range; empty if it is inside.
std::string limit(const Model& model, int rows, int shared_bytes);

Plan make_plan(const Layout& layout, int rows, int sm_count, int shared_bytes);

}  // namespace nnladder::v4::conv
