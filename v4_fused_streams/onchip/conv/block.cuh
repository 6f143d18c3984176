// What the phases of stack.cu's kernels share: the block's images, and the inner step of its implicit GEMMs.
//
// All of those step through k two chunks (16 values) at a time. A chunk or pixel beyond the edge is read from
// the chunk of zeros in one operand, and as some real one in the other.
#pragma once

#include "v4_fused_streams/gemm/fragments.cuh"
#include "v4_fused_streams/onchip/conv/plan.cuh"

namespace nnladder::v4::conv {

constexpr int kThreads = kWarps * cuda::kWarp;
constexpr int kPanel = 8;  // channels: the n of one mma.sync

// A BF16 or FP16 value where it is only moved.
using Bits = std::uint16_t;

// What the kernels work on.
struct Task {
  Plan plan;
  const float* parameters;
  const Bits* filters;         // the same, as operands
  Bits* outputs[kMostLevels];  // the fused layers' own
  std::uint8_t* argmax[kMostLevels];
  const Bits* gradient;  // the last fused layer's
  float* partials;       // [block][plan.parameters]
};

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
  __device__ RowAddress address(int offset) const { return base + offset; }
};

// A level of more than kSliceChannels has two slices, and each warp keeps to one.
struct Slice {
  int first_panel;
  int panels;
  int warp;  // among those of this slice
  int warps;

  __device__ static int count_in(int pitch) { return pitch > kSliceChannels ? 2 : 1; }
  __device__ static Slice number(int slice, int pitch, int warp = 0, int warps = 1) {
    return {slice * kSliceChannels / kPanel, min(pitch - slice * kSliceChannels, kSliceChannels) / kPanel,
            warp, warps};
  }
  __device__ static Slice of_warp(int pitch, int warp) {
    const int bits = count_in(pitch) - 1;
    return number(warp & bits, pitch, warp >> bits, kWarps >> bits);
  }

  // One load takes two panels, the second through lanes 16 to 31. This is the calling lane's.
  __device__ int own_panel(int pair) const {
    return first_panel + min(2 * pair + cuda::lane_index() / 16, panels - 1);
  }
};

// Calls Phase<Cores, the slice's panels>(arguments...).run(), so that its loops over them unroll.
template <template <class, int> class Phase, class Cores, int kPanels = kSliceChannels / kPanel,
          class... Arguments>
__device__ void run_with_panels(const Slice& slice, const Arguments&... arguments) {
  if constexpr (kPanels > 1) {
    if (slice.panels < kPanels) return run_with_panels<Phase, Cores, kPanels - 1>(slice, arguments...);
  }
  Phase<Cores, kPanels>(slice, arguments...).run();
}

template <class Cores>
__device__ void mma_on(Accumulator& c, const FragmentA& a, const FragmentB& b) {
  mma<typename Cores::Value, typename Cores::Mma>(c, a, b);
}

// A warp's results: two tiles of 16 pixels, by a slice's channels.
template <class Cores, int kPanels>
struct TwoTiles {
  Accumulator tiles[2][kPanels] = {};

  // One step of k. `filters` holds this lane's row for each pair of panels, as it is at k = 0.
  template <bool kFiltersTransposed>
  __device__ void add(RowAddress first_tile, RowAddress second_tile, const RowAddress (&filters)[2],
                      int in_filters) {
    const FragmentA a[2] = {load_a(first_tile), load_a(second_tile)};
    FragmentBPair b[ceil_div(kPanels, 2)];
#pragma unroll
    for (int pair = 0; 2 * pair < kPanels; ++pair)
      b[pair] = kFiltersTransposed ? load_b_transposed(filters[pair] + in_filters)
                                   : load_b(filters[pair] + in_filters);
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      mma_on<Cores>(tiles[0][p], a[0], b[p / 2][p % 2]);
      mma_on<Cores>(tiles[1][p], a[1], b[p / 2][p % 2]);
    }
  }
};

}  // namespace nnladder::v4::conv
