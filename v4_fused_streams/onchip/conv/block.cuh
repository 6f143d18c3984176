// What the phases of stack.cu's kernels share: the block's images, and the inner step of its implicit GEMMs.
//
// All of those step through k two chunks (16 values) at a time. A chunk or pixel beyond the edge is read from
// the chunk of zeros in one operand, and as some real one in the other.
#pragma once

#include "v4_fused_streams/onchip/conv/plan.cuh"
#include "v4_fused_streams/onchip/fragments.cuh"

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

// Calls Phase<Cores, panels of eight channels>(arguments...).run(), so that its loops over them unroll.
template <template <class, int> class Phase, class Cores, int kPanels = kMostChannels / kPanel,
          class... Arguments>
__device__ void run_with_panels(int pitch, const Arguments&... arguments) {
  if constexpr (kPanels > 1) {
    if (pitch < kPanel * kPanels) return run_with_panels<Phase, Cores, kPanels - 1>(pitch, arguments...);
  }
  Phase<Cores, kPanels>(arguments...).run();
}

// One load takes two panels, the second through lanes 16 to 31. This is the calling lane's.
__device__ inline int own_panel(int pair, int panels) {
  return min(2 * pair + cuda::lane_index() / 16, panels - 1);
}

template <class Cores>
__device__ void mma_on(Accumulator& c, const FragmentA& a, const FragmentB& b) {
  mma<typename Cores::Value, typename Cores::Mma>(c, a, b);
}

// A warp's results: two tiles of 16 pixels, by all channels.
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
