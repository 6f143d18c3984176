// One block's share of each layer of an on-chip MLP. The FP32 master weights and their gradients live in
// registers, in the layout in which the tensor cores deliver a gradient, so an update moves nothing.
#pragma once

#include "common/cuda/hopper.cuh"
#include "v4_fused_streams/onchip/fragments.cuh"
#include "v4_fused_streams/onchip/mlp_kernel.cuh"

namespace nnladder::v4::mlp {

using Pair = cuda::Pack<float, 2>;

__device__ inline int rank() { return static_cast<int>(blockIdx.x); }
__device__ inline int first_unit_of(int own_panel) { return (own_panel * kBlocks + rank()) * kPanel; }

// This lane's row of four matrices that follow each other in shared memory.
template <bool kTranspose = false>
__device__ Matrices load_four(const std::uint8_t* first) {
  return load_matrices<kTranspose>(first + cuda::lane_index() * 16);
}

// This lane's word of a matrix in shared memory.
__device__ inline Word& word_of(std::uint8_t* matrix) {
  return reinterpret_cast<Word*>(matrix)[cuda::lane_index()];
}

// kCount pairs of parameters that one thread owns. `place(i)` gives a pair's offset in the Layout, or -1 for
// one beyond the layer's edge, which stays zero. The optimizer's state stays in global memory (in L2).
template <int kCount>
struct Owned {
  Pair weights[kCount];

  template <class Place>
  __device__ void load(const Parameters<Bf16>& all, const Place& place) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      weights[i] = place(i) >= 0 ? cuda::load<2>(all.master.parameters + place(i)) : Pair{};
  }

  template <class Place>
  __device__ void store(const Parameters<Bf16>& all, const Place& place) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (place(i) < 0) continue;
      cuda::store(all.master.parameters + place(i), weights[i]);
      cuda::store(all.operands + place(i), weights[i].template as<Bf16>());
    }
  }

  template <int kMoments, class Place, class Gradient>
  __device__ void update(const Parameters<Bf16>& all, const StepRates<float>& rates, const Place& place,
                         const Gradient& gradient) {
    constexpr int kInFlight = kCount < 16 / (kMoments == 2 ? 2 : 1) ? kCount : 16 / (kMoments == 2 ? 2 : 1);
#pragma unroll
    for (int start = 0; start < kCount; start += kInFlight) {
      Pair first[kInFlight] = {};
      Pair second[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (kMoments >= 1 && place(start + i) >= 0)
          first[i] = cuda::load<2>(all.master.first + place(start + i));
        if (kMoments >= 2 && place(start + i) >= 0)
          second[i] = cuda::load<2>(all.master.second + place(start + i));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const bool exists = place(start + i) >= 0;
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          all.rule.apply<kMoments>(rates, exists ? gradient(start + i, j) : 0.0F, weights[start + i][j],
                                   first[i][j], second[i][j]);
        }
        if (kMoments >= 1 && exists) cuda::store(all.master.first + place(start + i), first[i]);
        if (kMoments >= 2 && exists) cuda::store(all.master.second + place(start + i), second[i]);
      }
    }
  }
};

// The first layer: nearly all the arithmetic. A block has kPanels panels of units and sees every sample; a
// warp has up to kMostGroups groups of the inputs, each two halves of 16.
//
// Bytes stay bytes until they are in a register. The 16 bits 0x00bb, read as BF16, are exactly bb * 2^-133
// (a subnormal number), so one instruction turns four bytes into the even two and another into the odd two.
// The other operand carries a factor of 2^90, which keeps the FP32 sums in range.
template <int kPanels>
class FirstLayer {
 public:
  __device__ static float operand_scale(const Plan& plan) { return plan.bytes ? 0x1p90F : 1.0F; }
  __device__ static float sum_scale(const Plan& plan) { return plan.bytes ? 0x1p43F / 255 : 1.0F; }

  __device__ void load(const Task& task) { owned_.load(task.parameters, Place{task.plan.first}); }
  __device__ void store(const Task& task) const { owned_.store(task.parameters, Place{task.plan.first}); }

  // Leaves this warp's share of each tile's sums in scratch[tile][warp][panel], a lane's two words together.
  __device__ void forward(const Plan& plan, const std::uint8_t* inputs, std::uint8_t* scratch) const {
    specialize(plan, [&]<int kHalves, bool kBytes>() {
      // A gradient arrives as [input][unit]; the forward product wants [unit][input].
      Word b[kHalves + 1][kPanels][2];
      const float scale = operand_scale(plan);
#pragma unroll
      for (int i = 0; i < kHalves * kPanels; ++i) {
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
          b[i / kPanels][i % kPanels][odd] = cuda::transpose_matrix(
              pack_pair(owned_.weights[2 * i][odd] * scale, owned_.weights[2 * i + 1][odd] * scale));
        }
      }
#pragma unroll 2
      for (int tile = 0; tile < plan.tiles; ++tile) {
        Quad sums[2][kPanels] = {};  // two chains, to halve the wait for each product's result
        for_each_half<kHalves, kBytes, false>(plan, inputs, tile, [&](int half, const Matrices& x) {
#pragma unroll
          for (int p = 0; p < kPanels; ++p) multiply_add(sums[half % 2][p], x, b[half][p][0], b[half][p][1]);
        });
#pragma unroll
        for (int p = 0; p < kPanels; ++p) {
          const Quad& sum = sums[0][p] += sums[1][p];
          auto* share =
              reinterpret_cast<Word*>(scratch + ((tile * kWarps + warp_index()) * kPanels + p) * kTileBytes);
          cuda::store(share + 2 * cuda::lane_index(),
                      cuda::Pack<Word, 2>{pack_pair(sum[0], sum[1]), pack_pair(sum[2], sum[3])});
        }
      }
    });
  }

  // `slopes` is [tile][panel], `stride` bytes a tile, and carries operand_scale.
  __device__ void add_gradient(const Plan& plan, const std::uint8_t* inputs, const std::uint8_t* slopes,
                               int stride) {
    specialize(plan, [&]<int kHalves, bool kBytes>() {
#pragma unroll 2
      for (int tile = 0; tile < plan.tiles; ++tile) {
        const Matrices dz = load_four<true>(slopes + tile * stride);
        for_each_half<kHalves, kBytes, true>(plan, inputs, tile, [&](int half, const Matrices& x) {
#pragma unroll
          for (int p = 0; p < kPanels; ++p)
            multiply_add(gradients_[half * kPanels + p], x, dz[2 * p], dz[2 * p + 1]);
        });
      }
    });
  }

  template <int kMoments>
  __device__ void update(const Task& task, const StepRates<float>& rates) {
    const float scale = sum_scale(task.plan);
    owned_.template update<kMoments>(task.parameters, rates, Place{task.plan.first}, [&](int i, int odd) {
      return gradients_[i / 2][2 * odd + i % 2] * scale;
    });
#pragma unroll
    for (int i = 0; i < kFragments; ++i) gradients_[i] = {};
  }

 private:
  static constexpr int kFragments = 2 * kMostGroups * kPanels;  // [half][panel]

  // Pair 2f + i of fragment f: unit 2t + i, inputs 2g and 2g + 1.
  struct Place {
    const Dense& layer;

    __device__ int operator()(int pair) const {
      const int half = pair / 2 / kPanels;
      const int unit = first_unit_of(pair / 2 % kPanels) + 2 * lane_t() + pair % 2;
      const int input = (half / 2 * kWarps + warp_index()) * kGroup + half % 2 * 16 + 2 * lane_g();
      return unit < layer.pitch && input < layer.depth ? layer.weights + unit * layer.depth + input : -1;
    }
  };

  // Calls work<halves that this warp has, samples are bytes>(), so that its loops have no branches inside.
  template <int kGroups = kMostGroups, class Work>
  __device__ static void specialize(const Plan& plan, const Work& work) {
    if constexpr (kGroups > 0) {
      if (((kGroups - 1) * kWarps + warp_index()) * kGroup >= plan.first.depth)
        return specialize<kGroups - 1>(plan, work);
    }
    plan.bytes ? work.template operator()<2 * kGroups, true>()
               : work.template operator()<2 * kGroups, false>();
  }

  // Calls visit(half, x) with a tile's 16 x 16 inputs as operand a: the even inputs, then the odd ones.
  template <int kHalves, bool kBytes, bool kTranspose, class Visit>
  __device__ static void for_each_half(const Plan& plan, const std::uint8_t* inputs, int tile,
                                       const Visit& visit) {
    constexpr int kGroupBytes = kBytes ? kGroup : 2 * kGroup;
    const int row = min(tile * kTileRows + cuda::lane_index() % 16, plan.chunk_rows - 1);
    const std::uint8_t* own =
        inputs + row * plan.row_bytes + warp_index() * kGroupBytes + cuda::lane_index() / 16 * 16;
    const auto ordered = [](Word top_even, Word bottom_even, Word top_odd, Word bottom_odd) {
      return kTranspose ? Matrices{top_even, top_odd, bottom_even, bottom_odd}
                        : Matrices{top_even, bottom_even, top_odd, bottom_odd};
    };
    Matrices raw[kHalves + 1];
#pragma unroll
    for (int half = 0; half < kHalves; half += kBytes ? 2 : 1) {
      raw[half] = load_matrices<kTranspose>(own + half / 2 * kWarps * kGroupBytes + half % 2 * 32);
    }
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      if constexpr (kBytes) {
        const Word top = raw[half / 2 * 2][half % 2 * 2];
        const Word bottom = raw[half / 2 * 2][half % 2 * 2 + 1];
        visit(half, ordered(top & 0x00ff00ffU, bottom & 0x00ff00ffU, __byte_perm(top, 0, 0x4341),
                            __byte_perm(bottom, 0, 0x4341)));
      } else {
        visit(half, ordered(raw[half][0], raw[half][1], raw[half][2], raw[half][3]));
      }
    }
  }

  Owned<2 * kFragments> owned_;
  Quad gradients_[kFragments] = {};
};

// A later layer. A block has the weights that lead from its own kPanels panels of the layer before to all of
// this layer's units, so it gives a part of every sum and needs every slope. A warp owns the master weights
// of up to kRounds pairs of output panels; `shared` is the BF16 copy, [output panel][2] matrices.
template <int kPanels, int kRounds>
class SplitLayer {
 public:
  __device__ SplitLayer(const Dense& layer, int output_panels, std::uint8_t* shared)
      : layer_(layer), pairs_(output_panels / 2), shared_(shared) {}

  __device__ void load(const Task& task) {
    owned_.load(task.parameters, Place{layer_});
    publish();
  }
  __device__ void store(const Task& task) const { owned_.store(task.parameters, Place{layer_}); }

  // Calls deliver(output panel, words of the upper and lower eight rows) with this block's part of the sums.
  template <class Deliver>
  __device__ void forward(const Matrices& x, const float* biases, const Deliver& deliver) const {
#pragma unroll 4
    for (int pair = 0; pair < pairs_; ++pair) {
      const Matrices w = load_four(shared_ + pair * 4 * kMatrixBytes);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const Pair bias =
            biases != nullptr ? cuda::load<2>(biases + (2 * pair + i) * kPanel + 2 * lane_t()) : Pair{};
        Quad sums{bias[0], bias[1], bias[0], bias[1]};
        multiply_add(sums, x, w[2 * i], w[2 * i + 1]);
        deliver(2 * pair + i, pack_pair(sums[0], sums[1]), pack_pair(sums[2], sums[3]));
      }
    }
  }

  // The gradient by this block's own inputs, for one tile. `slopes` is that tile's [output panel].
  __device__ void backward(const std::uint8_t* slopes, Quad (&dx)[kPanels]) const {
#pragma unroll 4
    for (int pair = 0; pair < pairs_; ++pair) {
      const Matrices dz = load_four(slopes + pair * 2 * kTileBytes);
      const Matrices w = load_four<true>(shared_ + pair * 4 * kMatrixBytes);
#pragma unroll
      for (int p = 0; p < kPanels; ++p) multiply_add(dx[p], dz, w[p], w[2 + p]);
    }
  }

  // `slopes` is [tile][output panel]; `inputs` is [tile][panel], `stride` bytes a tile.
  __device__ void add_gradient(int tiles, const std::uint8_t* slopes, const std::uint8_t* inputs,
                               int stride) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (own_pair(round) >= pairs_) continue;
#pragma unroll 4
      for (int tile = 0; tile < tiles; ++tile) {
        const Matrices dz = load_four<true>(slopes + (tile * pairs_ + own_pair(round)) * 2 * kTileBytes);
        const Matrices x = load_four<true>(inputs + tile * stride);
#pragma unroll
        for (int p = 0; p < kPanels; ++p) {
          multiply_add(gradients_[round * kPanels + p], {dz[0], dz[2], dz[1], dz[3]}, x[2 * p], x[2 * p + 1]);
        }
      }
    }
  }

  template <int kMoments>
  __device__ void update(const Task& task, const StepRates<float>& rates) {
    if (own_pair(0) >= pairs_) return;
    owned_.template update<kMoments>(task.parameters, rates, Place{layer_},
                                     [&](int i, int j) { return gradients_[i / 2][i % 2 * 2 + j]; });
#pragma unroll
    for (int i = 0; i < kFragments; ++i) gradients_[i] = {};
    publish();
  }

 private:
  static constexpr int kFragments = kRounds * kPanels;

  // Counted from the last warp, because the first ones may have a group of inputs more.
  __device__ static int own_pair(int round) { return round * kWarps + kWarps - 1 - warp_index(); }
  __device__ static int output_panel(int pair) { return 2 * own_pair(pair / 2 / kPanels) + pair % 2; }

  // Pair 2f + i of fragment f: unit g of output panel i, inputs 2t and 2t + 1.
  struct Place {
    const Dense& layer;

    __device__ int operator()(int pair) const {
      const int unit = output_panel(pair) * kPanel + lane_g();
      const int input = first_unit_of(pair / 2 % kPanels) + 2 * lane_t();
      return unit < layer.pitch && input < layer.depth ? layer.weights + unit * layer.depth + input : -1;
    }
  };

  __device__ void publish() const {
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      if (output_panel(i) >= 2 * pairs_) continue;
      word_of(shared_ + (2 * output_panel(i) + i / 2 % kPanels) * kMatrixBytes) =
          pack_pair(owned_.weights[i][0], owned_.weights[i][1]);
    }
  }

  const Dense& layer_;
  int pairs_;
  std::uint8_t* shared_;
  Owned<2 * kFragments> owned_;
  Quad gradients_[kFragments] = {};
};

// Up to two panels of one layer's biases, owned by one warp: lane (g, t) has pair t of panel g.
struct BiasShare {
  int panels = 0;  // 0: this warp has none
  int place = -1;  // this lane's, in the Layout
  int slopes = 0;  // in shared memory: the first tile's first panel,
  int tile_stride = 0;
  int panel_stride = 0;
  float scale = 1;          // undoes a factor that they carry
  float* shared = nullptr;  // where the forward pass reads the biases
};

class Biases {
 public:
  __device__ explicit Biases(const BiasShare& share) : share_(share) {}

  __device__ void load(const Task& task) {
    owned_.load(task.parameters, [&](int) { return share_.place; });
    publish();
  }
  __device__ void store(const Task& task) const {
    owned_.store(task.parameters, [&](int) { return share_.place; });
  }

  // Sums over rows are a product with ones.
  __device__ void add_gradient(int tiles, const std::uint8_t* shared) {
    if (share_.panels == 0) return;
    const int lane = cuda::lane_index();
    const std::uint8_t* row =
        shared + share_.slopes + min(lane / 16, share_.panels - 1) * share_.panel_stride + lane % 16 * 16;
    Quad sums[2] = {};
#pragma unroll 4
    for (int tile = 0; tile < tiles; ++tile) {
      const Matrices dz = load_matrices<true>(row + tile * share_.tile_stride);
#pragma unroll
      for (int p = 0; p < 2; ++p)
        multiply_add(sums[p], {kPairOfOnes, kPairOfOnes, kPairOfOnes, kPairOfOnes}, dz[2 * p], dz[2 * p + 1]);
    }
#pragma unroll
    for (int j = 0; j < 2; ++j) gradient_[j] += lane_g() == 0 ? sums[0][j] : sums[1][j];
  }

  template <int kMoments>
  __device__ void update(const Task& task, const StepRates<float>& rates) {
    if (share_.panels == 0) return;
    owned_.update<kMoments>(
        task.parameters, rates, [&](int) { return share_.place; },
        [&](int, int j) { return gradient_[j] * share_.scale; });
    gradient_ = {};
    publish();
  }

 private:
  __device__ void publish() const {
    if (lane_g() < share_.panels) cuda::store(share_.shared + 2 * cuda::lane_index(), owned_.weights[0]);
  }

  BiasShare share_;
  Owned<1> owned_;
  Pair gradient_{};
};

}  // namespace nnladder::v4::mlp
