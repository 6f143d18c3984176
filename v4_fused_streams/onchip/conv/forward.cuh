// The phases of conv_stack.cu's two kernels.
//
// All GEMMs step through k two chunks (16 values) at a time. A chunk or pixel beyond the edge is read from
// the chunk of zeros in one operand, and as some real one in the other. These loops are bound by how many
// instructions they issue, so whatever takes a division is looked up in a table that the block builds first.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/onchip/conv/stack.cuh"
#include "v4_fused_streams/onchip/fragments.cuh"

namespace nnladder::v4::conv {

using Task = Stack::Task;
constexpr int kThreads = kWarps * cuda::kWarp;

template <class T = Word>
__device__ T& shared(int offset) {
  return *reinterpret_cast<T*>(cuda::dynamic_shared<std::uint8_t>() + offset);
}

__device__ inline int area(const PixelGrid& grid) { return grid.height.value() * grid.width.value(); }

// This block's images of the batch, and this thread's place.
struct Share {
  int first;
  int count;
  int warp = uniform_warp_index();
  std::uint32_t base = cuda::dynamic_shared_address();

  __device__ Share(const Plan& plan, int rows)
      : first(blockIdx.x * plan.images), count(min(plan.images, rows - first)) {}
};

// Calls work<panels of eight channels>().
template <int kPanels = kMostChannels / 8, class Work>
__device__ void with_panels(int pitch, const Work& work) {
  if constexpr (kPanels > 1) {
    if (pitch < 8 * kPanels) return with_panels<kPanels - 1>(pitch, work);
  }
  work.template operator()<kPanels>();
}

// sums[tile][panel] += two tiles of 16 rows times the panels, over one step of k. `b` is this lane's row of
// the first two panels, and `b_next` of the others.
template <bool kTransposeB, int kPanels>
__device__ void multiply_k_tile(Quad (&sums)[2][kPanels], std::uint32_t a_upper, std::uint32_t a_lower,
                                std::uint32_t b, std::uint32_t b_next) {
  const Matrices a[2] = {ldmatrix(a_upper), ldmatrix(a_lower)};
  const Matrices panels[2] = {ldmatrix<kTransposeB>(b),
                              kPanels > 2 ? ldmatrix<kTransposeB>(b_next) : Matrices{}};
#pragma unroll
  for (int i = 0; i < 2 * kPanels; ++i) {
    const int p = i / 2;
    multiply_add(sums[i % 2][p], a[i % 2], panels[p / 2][p % 2 * 2], panels[p / 2][p % 2 * 2 + 1]);
  }
}

// Where each chunk of a filter lies in the input, from the patch's corner.
__device__ inline void build_chunk_table(const Level& level) {
  const int chunk = threadIdx.x;
  if (chunk >= level.chunks + 2) return;
  const auto [tap, part] = level.input.chunks.divide(chunk);
  const auto [ky, kx] = level.taps_across.divide(tap);
  shared<int>(level.chunk_table + 4 * chunk) =
      ky * level.input.line_bytes + kx * level.input.pixel_bytes + part * kChunkBytes;
}

// For each (tap, eight output channels): where its gradients lie from an input pixel's, and where its filters
// do.
__device__ inline void build_reverse_table(const Level& level) {
  const int chunks = level.kernel * level.kernel * level.slopes.chunks.value();
  if (threadIdx.x > chunks) return;
  const auto [tap, part] = level.slopes.chunks.divide(min(static_cast<int>(threadIdx.x), chunks - 1));
  const auto [ky, kx] = level.taps_across.divide(tap);
  shared<Pack<int, 2>>(level.reverse_table + 8 * threadIdx.x) = {
      part * kChunkBytes - ky * level.slopes.line_bytes - kx * level.slopes.pixel_bytes,
      part * 8 * level.filter_bytes + tap * level.input.chunks.value() * kChunkBytes};
}

// For each output pixel, in chunks: its patch's corner, and its gradients.
__device__ inline void build_pixel_table(const Level& level, const Share& share) {
  const int pixels = share.count * area(level.outputs);
  for (int pixel = threadIdx.x; pixel < round_up(pixels, 16); pixel += kThreads) {
    const auto [image, y, x] = level.outputs.locate(min(pixel, pixels - 1));
    const int slope =
        pixel < pixels ? level.slopes.at(image, y + level.slopes.border, x + level.slopes.border) : kZeros;
    shared(level.pixel_table + 4 * pixel) = level.input.at(image, y, x) / kChunkBytes | slope / kChunkBytes
                                                                                            << 16U;
  }
}

// Convolution, pool, bias and activation. A warp takes 8 pool windows at a time, as two tiles: the windows'
// upper pixels and their lower ones, one side in rows 0 to 7 and the other in rows 8 to 15. So all four of a
// window's sums land in one lane. Windows 4 to 7 have their right side first, which spreads the rows over all
// banks.
template <int kPanels>
__device__ void level_forward(const Task& task, int l, const Share& share) {
  const Level& level = task.plan.levels[l];
  const int lane = cuda::lane_index();
  const int windows = share.count * area(level.windows);
  const int chunks = level.chunks;
  const int line_bytes = level.input.line_bytes;
  const int* offsets = &shared<int>(level.chunk_table) + lane / 16;
  const auto filter_row = [&](int panel) {
    return share.base + level.filters +
           (min(panel + lane / 16, kPanels - 1) * 8 + lane % 8) * level.filter_bytes;
  };
  const std::uint32_t filters[2] = {filter_row(0), filter_row(2)};
  const float* all_biases = task.parameters.master.parameters + level.weights + kPanels * 8 * chunks * 8;
  Pack<float, 2> biases[kPanels];
#pragma unroll
  for (int p = 0; p < kPanels; ++p) biases[p] = load<2>(all_biases + 8 * p + 2 * lane_t());

  for (int first = share.warp * 8; first < windows; first += kWarps * 8) {
    const auto read = level.windows.locate(min(first + lane % 8, windows - 1));
    const std::uint32_t corner =
        share.base + level.input.at(read.sample, 2 * read.y, 2 * read.x + (lane / 8 + lane / 4) % 2);
    Quad sums[2][kPanels] = {};
#pragma unroll 2
    for (int k = 0; k + 1 < chunks; k += 2) {
      const std::uint32_t upper = corner + offsets[k];
      const int in_filter = (k + lane / 8 % 2) * kChunkBytes;
      multiply_k_tile<false>(sums, upper, upper + line_bytes, filters[0] + in_filter, filters[1] + in_filter);
    }
    if (chunks % 2 == 1) {
      const std::uint32_t upper = corner + offsets[chunks - 1];
      const int in_filter = (chunks - 1) * kChunkBytes;
      multiply_k_tile<false>(sums, lane < 16 ? upper : share.base + kZeros,
                             lane < 16 ? upper + line_bytes : share.base + kZeros, filters[0] + in_filter,
                             filters[1] + in_filter);
    }

    const int window = first + lane_g();
    if (window >= windows) continue;
    const bool is_last = l + 1 == task.plan.count;
    const Images& next = task.plan.levels[is_last ? l : l + 1].input;
    const auto [image, y, x] = level.windows.locate(window);
    Word* in_shared = &shared(next.at(image, y + next.border, x + next.border)) + lane_t();
    const int in_global = (share.first * area(level.windows) + window) * kPanels * 8 + 2 * lane_t();
    auto* outputs = reinterpret_cast<Word*>(task.outputs[l] + in_global);
    auto* argmax = reinterpret_cast<std::uint16_t*>(task.argmax[l] + in_global);
    with_activation(level.activation, [&](Activation activation) {
#pragma unroll
      for (int p = 0; p < kPanels; ++p) {
        Pack<float, 2> best;
        int places = 0;
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const float upper = fmaxf(sums[0][p][j], sums[0][p][j + 2]);
          best[j] = fmaxf(upper, fmaxf(sums[1][p][j], sums[1][p][j + 2]));
          const Quad& row = upper == best[j] ? Quad(sums[0][p]) : Quad(sums[1][p]);
          const int right = (lane < 16 ? row[j] : row[j + 2]) != best[j];
          places |= ((upper == best[j] ? 0 : 2) + right) << 8 * j;
        }
        best = activate_pack(activation, best += biases[p], 8 * p + 2 * lane_t(), level.channels);
        const Word word = pack_pair(best[0], best[1]);
        if (!is_last) in_shared[4 * p] = word;
        outputs[4 * p] = word;
        argmax[4 * p] = places;
      }
    });
  }
}

constexpr int kBackwardPixels = 32;  // a warp at a time

// The input gradient, and on through the level before: its activation and pool, into its gradients. k runs
// over the taps and this level's channels; kPanels are those of the level before.
template <int kPanels>
__device__ void level_backward(const Task& task, int l, const Share& share) {
  const Level& level = task.plan.levels[l];
  const Level& before = task.plan.levels[l - 1];
  const int lane = cuda::lane_index();
  const int pixels = share.count * area(level.inputs);
  const int chunks = level.kernel * level.kernel * level.slopes.chunks.value();
  const int* slope_offsets = &shared<int>(level.reverse_table) + lane / 16 * 2;
  const int* filter_offsets = &shared<int>(level.reverse_table) + lane / 8 % 2 * 2 + 1;
  const auto filter_row = [&](int panel) {
    return share.base + level.filters + lane % 8 * level.filter_bytes +
           min(panel + lane / 16, kPanels - 1) * kChunkBytes;
  };
  const std::uint32_t filters[2] = {filter_row(0), filter_row(2)};

  for (int first = share.warp * kBackwardPixels; first < pixels; first += kWarps * kBackwardPixels) {
    // Of row 8i + g; fetched now, to arrive during the GEMM.
    std::uint16_t argmax[4][kPanels];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pixel = share.first * area(level.inputs) + min(first + 8 * i + lane_g(), pixels - 1);
#pragma unroll
      for (int p = 0; p < kPanels; ++p)
        argmax[i][p] = reinterpret_cast<const std::uint16_t*>(task.argmax[l - 1] +
                                                              pixel * kPanels * 8)[4 * p + lane_t()];
    }
    std::uint32_t corners[2];
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const auto [image, y, x] = level.inputs.locate(min(first + tile * 16 + lane % 16, pixels - 1));
      corners[tile] = share.base + level.slopes.at(image, y + level.kernel - 1, x + level.kernel - 1);
    }
    Quad sums[2][kPanels] = {};
    const auto step = [&](int k, bool real) {
      const int in_slopes = slope_offsets[2 * k];
      const int in_filters = filter_offsets[2 * k];
      multiply_k_tile<true>(sums, real ? corners[0] + in_slopes : share.base + kZeros,
                            real ? corners[1] + in_slopes : share.base + kZeros, filters[0] + in_filters,
                            filters[1] + in_filters);
    };
#pragma unroll 3
    for (int k = 0; k + 1 < chunks; k += 2) step(k, true);
    if (chunks % 2 == 1) step(chunks - 1, lane < 16);

    with_activation(before.activation, [&](Activation activation) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (first + 8 * i + lane_g() >= pixels) continue;
        const auto [image, y, x] = level.inputs.locate(first + 8 * i + lane_g());
        const Word* values =
            &shared(level.input.at(image, y + level.input.border, x + level.input.border)) + lane_t();
        const int window =
            before.slopes.at(image, 2 * y + before.slopes.border, 2 * x + before.slopes.border) +
            4 * lane_t();
        Word own[kPanels];
#pragma unroll
        for (int p = 0; p < kPanels; ++p) own[p] = values[4 * p];
#pragma unroll
        for (int p = 0; p < kPanels; ++p) {
          const Word dz = pack_pair(sums[i / 2][p][i % 2 * 2] * derivative(activation, low_of(own[p])),
                                    sums[i / 2][p][i % 2 * 2 + 1] * derivative(activation, high_of(own[p])));
          // A byte-select pattern that repeats each channel's winner twice, over a word with one byte set.
          const Word pattern = (argmax[i][p] & 0x0303U) * 0x11U;
#pragma unroll
          for (int place = 0; place < 4; ++place) {
            shared(window + place / 2 * before.slopes.line_bytes + place % 2 * before.slopes.pixel_bytes +
                   p * kChunkBytes) = dz & __byte_perm(0xffU << 8 * place, 0, pattern);
          }
        }
      }
    });
  }
}

// The weight gradient of all channels by kPairs pairs of the filter's chunks, each [16 channels][chunk], over
// every `splits`-th step of 16 pixels. The chunk after the last is ones, and so gives the bias gradient.
template <int kPairs>
struct GradientTile {
  Quad sums[kPairs][4] = {};

  __device__ void add(const Level& level, int pair, int split, int splits, const Share& share) {
    const int lane = cuda::lane_index();
    const int steps = ceil_div(share.count * area(level.outputs), 16);
    int scales[kPairs];
    std::uint32_t inputs[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int chunk = 2 * (pair + i) + lane / 16;
      scales[i] = chunk < level.chunks ? kChunkBytes : 0;
      inputs[i] = share.base + (chunk < level.chunks ? shared<int>(level.chunk_table + 4 * chunk) : kOnes);
    }
    const auto panel = [&](int first) {
      return share.base + min(first + lane / 16, level.pitch / 8 - 1) * kChunkBytes;
    };
    const std::uint32_t panels[2] = {panel(0), panel(2)};
    const Word* table = &shared(level.pixel_table) + lane % 16;
    Word next = table[16 * min(split, steps - 1)];
#pragma unroll 2
    for (int step = split; step < steps; step += splits) {
      const Word entry = next;
      next = table[16 * min(step + splits, steps - 1)];
      Matrices dz[2];
      Matrices b[kPairs];
#pragma unroll
      for (int i = 0; i < 2; ++i) dz[i] = ldmatrix<true>(panels[i] + (entry >> 16U) * kChunkBytes);
#pragma unroll
      for (int i = 0; i < kPairs; ++i) b[i] = ldmatrix<true>(inputs[i] + (entry & 0xffffU) * scales[i]);
#pragma unroll
      for (int i = 0; i < 4 * kPairs; ++i) {
        const Matrices& a = dz[i / 2 % 2];
        multiply_add(sums[i / 4][i % 4], {a[0], a[2], a[1], a[3]}, b[i / 4][i % 2 * 2],
                     b[i / 4][i % 2 * 2 + 1]);
      }
    }
  }

  // One of a pair's four quads.
  __device__ static void write(const Level& level, int pair, int quad, const Quad& sum, float* partials) {
    const int chunk = 2 * pair + quad % 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = quad / 2 * 16 + half * 8 + lane_g();
      if (channel >= level.pitch) continue;
      float* layer = partials + level.weights;
      if (chunk < level.chunks) {
        store(layer + (channel * level.chunks + chunk) * 8 + 2 * lane_t(),
              Pack<float, 2>{sum[2 * half], sum[2 * half + 1]});
      } else if (chunk == level.chunks && lane_t() == 0) {
        layer[level.pitch * level.chunks * 8 + channel] = sum[2 * half];
      }
    }
  }
};

// A warp takes four chunks of the filter at a time. If level_backward leaves enough warps idle, they do it
// all.
__device__ inline void level_gradient(const Level& level, const Share& share, float* partials) {
  const int busy = ceil_div(share.count * area(level.inputs), kBackwardPixels);
  const int first_warp = 4 * busy <= 3 * kWarps ? busy : 0;
  if (share.warp < first_warp) return;
  for (int pair = 2 * (share.warp - first_warp); 2 * pair <= level.chunks;
       pair += 2 * (kWarps - first_warp)) {
    GradientTile<2> tile;
    tile.add(level, pair, 0, 1, share);
#pragma unroll
    for (int i = 0; i < 8; ++i) tile.write(level, pair + i / 4, i % 4, tile.sums[i / 4][i % 4], partials);
  }
}

// The first level has few chunks and many pixels, so the warps share out the pixels too.
__device__ inline void first_level_gradient(const Level& level, const Share& share, float* partials) {
  const int pairs = level.chunks / 2 + 1;
  const int splits = kWarps / pairs;
  GradientTile<1> tile;
  if (share.warp < pairs * splits) tile.add(level, share.warp % pairs, share.warp / pairs, splits, share);
  __syncthreads();  // nobody still reads shared memory
  const auto part = [](int warp, int quad) {
    return cuda::dynamic_shared<Quad>() + (warp * 4 + quad) * cuda::kWarp + cuda::lane_index();
  };
#pragma unroll
  for (int quad = 0; quad < 4; ++quad) *part(share.warp, quad) = tile.sums[0][quad];
  __syncthreads();  // all parts are written
  for (int i = share.warp; i < 4 * pairs; i += kWarps) {
    Quad sum{};
    for (int split = 0; split < splits; ++split) sum += *part(split * pairs + i / 4, i % 4);
    tile.write(level, i / 4, i % 4, sum, partials);
  }
}

}  // namespace nnladder::v4::conv
