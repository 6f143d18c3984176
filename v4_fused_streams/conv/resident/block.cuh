// What the convolutions' phases share: the block's images, and the inner step of its implicit GEMMs.
//
// All of those step through k two chunks (16 values) at a time. A chunk or pixel beyond the edge is read from
// the chunk of zeros in one operand, and as some real one in the other.
#pragma once

#include "common/cuda/ptx/relaxed.cuh"
#include "v4_fused_streams/conv/resident/plan.cuh"
#include "v4_fused_streams/tiles/fragments.cuh"

namespace nnladder::v4::conv {

constexpr int kThreads = kWarps * cuda::kWarp;
constexpr int kPanel = 8;  // channels: the n of one mma.sync

// These hide the usual ones. The compiler would work out all that follows from those once a launch, and then
// spill it.
__device__ inline int thread_index() { return static_cast<int>(cuda::worked_out(threadIdx.x)); }
__device__ inline int lane_index() { return thread_index() & (cuda::kWarp - 1); }
__device__ inline int lane_g() { return lane_index() / 4; }
__device__ inline int lane_t() { return lane_index() % 4; }

// A BF16 or FP16 value where it is only moved.
using Bits = std::uint16_t;

// What the kernels work on.
struct Task {
  Plan plan;
  const float* parameters;
  const Bits* filters;         // the same, as operands
  Bits* outputs[kMostLevels];  // the fused layers' own; null where nothing reads one
  std::uint8_t* argmax[kMostLevels];
  Bits* gradient;             // the last fused layer's
  float* partials = nullptr;  // [block][plan.parameters]

  template <class T>
  static Task of(const Plan& plan, const Setup<T>& setup, std::span<const FusedLayer<T>> fused) {
    Task task{plan,
              setup.parameters.master.parameters,
              reinterpret_cast<const Bits*>(setup.parameters.operands),
              {},
              {},
              reinterpret_cast<Bits*>(fused[plan.count - 1].gradient)};
    for (int l = 0; l < plan.count; ++l) {
      task.outputs[l] = reinterpret_cast<Bits*>(fused[l].output);
      task.argmax[l] = fused[l].argmax;
    }
    return task;
  }
};

template <class T = Word>
__device__ T& shared(int offset) {
  return *reinterpret_cast<T*>(cuda::dynamic_shared<std::uint8_t>() + offset);
}

__device__ inline int area(const PixelGrid& grid) { return grid.height.value() * grid.width.value(); }

struct Windows {
  int first;
  int end;
};

// This block's images of the batch, and this thread's place.
struct Share {
  int first;
  int count;  // not above 0 in a block without any
  int warp = uniform_warp_index();
  std::uint32_t base = cuda::dynamic_shared_address();
  bool has_twin = false;
  bool is_twin = false;

  __device__ Share(const Plan& plan, int rows, int block = blockIdx.x)
      : first(block * plan.images), count(min(plan.images, rows - first)) {}

  // Going forward, a block from `first_twin` on is the twin of one before it: it has the same images, and
  // takes half of the last level's windows.
  __device__ static Share with_twins(const Plan& plan, int rows, int first_twin) {
    const int block = blockIdx.x;
    Share share(plan, rows, block < first_twin ? block : block - first_twin);
    share.has_twin = first_twin < static_cast<int>(gridDim.x);
    share.is_twin = block >= first_twin;
    return share;
  }
  // Those that it takes forward, among all of its images'.
  __device__ Windows windows_of(const Level& level, bool is_last) const {
    const int all = count * area(level.windows);
    if (!has_twin || !is_last) return {0, all};
    const int turn = level.pooled ? kTurnPixels / 4 : kTurnPixels;
    const int half = min(all, (all / 2 + turn - 1) & -turn);
    return is_twin ? Windows{half, all} : Windows{0, half};
  }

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

  // Only these kernels read the argmax of a level that is not the last, so a lane keeps all of its own for
  // one window of the batch in 16 bits: in each of its two channels' bytes, two bits a panel.
  __device__ std::uint16_t* packed_argmax(std::uint8_t* all, int window, int pitch) const {
    return reinterpret_cast<std::uint16_t*>(all + (window * pitch + first_panel * kPanel)) + lane_t();
  }

  // One load takes two panels, the second through lanes 16 to 31. This is the calling lane's.
  __device__ int own_panel(int pair) const {
    return first_panel + min(2 * pair + lane_index() / 16, panels - 1);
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

// A warp waits 100 to 250 cycles for its instructions whenever it jumps over code that it does not need. So
// networks that have no activation but ReLU get a kernel without the others.
template <class Cores>
struct OnlyRelu : Cores {
  static constexpr bool kOnlyRelu = true;
};
template <class Cores>
constexpr bool kHasOnlyRelu = requires { Cores::kOnlyRelu; };

template <class Cores>
__device__ Activation known(Activation activation) {
  return kHasOnlyRelu<Cores> ? Activation::kRelu : activation;
}

// For step = first, first + stride, ... below `end`: multiply(fetch(step, look_up(step))). A warp issues its
// instructions in order, so each of the three runs a step ahead of the next, whose wait it then hides.
template <class LookUp, class Fetch, class Multiply>
__device__ __forceinline__ void pipelined(int first, int end, int stride, const LookUp& look_up,
                                          const Fetch& fetch, const Multiply& multiply) {
  if (first >= end) return;
  auto places = look_up(first);
  const auto fetch_and_look_ahead = [&](int step) {
    const auto now = places;
    places = look_up(min(step + stride, end - 1));
    return fetch(step, now);
  };
  auto even = fetch_and_look_ahead(first);
  int step = first + stride;
#pragma unroll 1
  for (; step + stride < end; step += 2 * stride) {
    const auto odd = fetch_and_look_ahead(step);
    multiply(even);
    even = fetch_and_look_ahead(step + stride);
    multiply(odd);
  }
  if (step >= end) return multiply(even);
  const auto odd = fetch(step, places);
  multiply(even);
  multiply(odd);
}

// A warp's results: two tiles of 16 pixels, by a slice's channels.
template <class Cores, int kPanels>
struct TwoTiles {
  // Of one step of k.
  struct Operands {
    FragmentA pixels[2];
    FragmentBPair filters[ceil_div(kPanels, 2)];
  };

  Accumulator tiles[2][kPanels] = {};

  // `filters` holds this lane's row for each pair of panels, as it is at k = 0.
  template <bool kFiltersTransposed>
  __device__ static Operands fetch(RowAddress first_tile, RowAddress second_tile,
                                   const RowAddress (&filters)[2], int in_filters) {
    Operands operands{{load_a(first_tile), load_a(second_tile)}, {}};
#pragma unroll
    for (int pair = 0; 2 * pair < kPanels; ++pair)
      operands.filters[pair] =
          2 * pair + 1 < kPanels
              ? as_b_pair(load_pieces<kFiltersTransposed>(filters[pair] + in_filters))
              : FragmentBPair{{load_two_pieces<kFiltersTransposed>(filters[pair] + in_filters), {}}};
    return operands;
  }

  __device__ void add(const Operands& operands) {
#pragma unroll
    for (int i = 0; i < 2 * kPanels; ++i)
      mma_on<Cores>(tiles[i % 2][i / 2], operands.pixels[i % 2], operands.filters[i / 4][i / 2 % 2]);
  }
};

}  // namespace nnladder::v4::conv
