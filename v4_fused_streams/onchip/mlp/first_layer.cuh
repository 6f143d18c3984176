// One block's share of each layer of an on-chip MLP. The FP32 master weights and their gradients live in
// registers, in the layout in which the tensor cores deliver a gradient, so an update moves nothing.
#pragma once

#include "common/cuda/ptx/cluster.cuh"
#include "v4_fused_streams/onchip/fragments.cuh"
#include "v4_fused_streams/onchip/mlp/kernel.cuh"

namespace nnladder::v4::mlp {

using Pair = cuda::Pack<float, 2>;

__device__ inline int rank() { return static_cast<int>(blockIdx.x); }
__device__ inline int first_unit_of(int own_panel) { return (own_panel * kBlocks + rank()) * kPanel; }

// What the compiler would otherwise work out again and again.
struct Thread {
  int warp = uniform_warp_index();
  std::uint32_t base = cuda::dynamic_shared_address();
  std::uint32_t own_row = base + cuda::lane_index() * 16;

  // Four matrices that follow each other in shared memory.
  template <bool kTranspose = false>
  __device__ Matrices load_four(int offset) const {
    return ldmatrix<kTranspose>(own_row + offset);
  }
};

__device__ inline std::uint8_t* at(int offset) { return cuda::dynamic_shared<std::uint8_t>() + offset; }

// This lane's word of a matrix in shared memory.
__device__ inline Word& word_of(std::uint8_t* matrix) {
  return reinterpret_cast<Word*>(matrix)[cuda::lane_index()];
}

// kCount pairs of parameters that one thread owns, the first of which is its pair number kSlot. `place(i)`
// gives a pair's offset in the Layout, or -1 for one beyond the layer's edge, whose gradient must always be
// zero. The optimizer's state stays in L2, for the launch in an order that needs no address arithmetic.
template <int kCount, int kSlot>
struct Owned {
  static_assert(kSlot + kCount <= kMostPairs);
  Pair weights[kCount];

  template <class Place>
  __device__ void load(const Task& task, const Place& place) {
    const cuda::DeviceState<float>& master = task.parameters.master;
    const auto pair = [&](const float* all, int i) {
      return place(i) >= 0 ? cuda::load<2>(all + place(i)) : Pair{};
    };
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = pair(master.parameters, i);
    for (int which = 0; which < task.parameters.rule.moments; ++which) {
      for (int i = 0; i < kCount; ++i)
        moment(task, which, i) = pair(which == 0 ? master.first : master.second, i);
    }
  }

  template <class Place>
  __device__ void store(const Task& task, const Place& place) const {
    const cuda::DeviceState<float>& master = task.parameters.master;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (place(i) < 0) continue;
      cuda::store(master.parameters + place(i), weights[i]);
      cuda::store(task.parameters.operands + place(i), weights[i].template as<Bf16>());
    }
    for (int which = 0; which < task.parameters.rule.moments; ++which) {
      for (int i = 0; i < kCount; ++i) {
        if (place(i) >= 0)
          cuda::store((which == 0 ? master.first : master.second) + place(i), moment(task, which, i));
      }
    }
  }

  template <int kMoments, class Gradient>
  __device__ void update(const Task& task, const StepRates<float>& rates, const Gradient& gradient) {
    constexpr int kMostInFlight = kMoments == 2 ? 8 : 16;
    constexpr int kInFlight = kCount < kMostInFlight ? kCount : kMostInFlight;
#pragma unroll
    for (int start = 0; start < kCount; start += kInFlight) {
      Pair moments[kInFlight][2] = {};
#pragma unroll
      for (int i = 0; i < kInFlight * kMoments; ++i)
        moments[i % kInFlight][i / kInFlight] = moment(task, i / kInFlight, start + i % kInFlight);
#pragma unroll
      for (int i = 0; i < 2 * kInFlight; ++i) {
        task.parameters.rule.apply<kMoments>(rates, gradient(start + i / 2, i % 2),
                                             weights[start + i / 2][i % 2], moments[i / 2][0][i % 2],
                                             moments[i / 2][1][i % 2]);
      }
#pragma unroll
      for (int i = 0; i < kInFlight * kMoments; ++i)
        moment(task, i / kInFlight, start + i % kInFlight) = moments[i % kInFlight][i / kInFlight];
    }
  }

  __device__ static Pair& moment(const Task& task, int which, int i) {
    return (reinterpret_cast<Pair*>(task.moments) +
            cuda::thread_index())[(which * kMostPairs + kSlot + i) * kBlocks * kThreads];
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

  __device__ explicit FirstLayer(const Thread& thread) : thread_(thread) {}

  __device__ void load(const Task& task) { owned_.load(task, Place{task.plan.first, thread_.warp}); }
  __device__ void store(const Task& task) const { owned_.store(task, Place{task.plan.first, thread_.warp}); }

  // Leaves this warp's share of each tile's sums in parts[tile][warp][panel], a lane's two words together.
  // All warps must call it.
  __device__ void forward(const Plan& plan, int inputs, int parts) const {
    auto* shares = reinterpret_cast<cuda::Pack<Word, 2>*>(at(parts + thread_.warp * kPanels * kTileBytes)) +
                   cuda::lane_index();
    specialize(plan, [&]<int kGroups, bool kBytes>() {
      // A gradient arrives as [input][unit]; the forward GEMM wants [unit][input].
      Word b[2 * kGroups + 1][kPanels][2];
      const float scale = operand_scale(plan);
#pragma unroll
      for (int i = 0; i < 2 * kGroups * kPanels; ++i) {
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
          b[i / kPanels][i % kPanels][odd] = cuda::movmatrix(
              pack_pair(owned_.weights[2 * i][odd] * scale, owned_.weights[2 * i + 1][odd] * scale));
        }
      }
      // The parts overwrite what the last chunk's gradients read. By waiting only now, a warp that had no
      // bias or later layer to attend to has got its update done meanwhile.
      cuda::numbered_barrier<1, kThreads>();
      // Several tiles at once make four chains of GEMMs, so that none waits for its last result.
      const auto tiles_from = [&]<int kTogether>(int first) {
        Quad sums[kTogether][kPanels] = {};
        Group<kBytes, false> groups[2][kTogether];
#pragma unroll
        for (int group = 0; group <= kGroups; ++group) {
#pragma unroll
          for (int i = 0; i < kTogether && group < kGroups; ++i)
            groups[group % 2][i].load(row_of<kBytes>(plan, inputs, first + i), group);
#pragma unroll
          for (int half = 2 * group - 2; half < 2 * group && group > 0; ++half) {
            if (half == 2 * kGroups - 1 && !has_half(plan, half)) continue;
#pragma unroll
            for (int i = 0; i < kTogether; ++i) {
              const Matrices x = groups[(group + 1) % 2][i].half(half % 2);
#pragma unroll
              for (int p = 0; p < kPanels; ++p) multiply_add(sums[i][p], x, b[half][p][0], b[half][p][1]);
            }
          }
        }
#pragma unroll
        for (int i = 0; i < kTogether * kPanels; ++i) {
          const Quad& sum = sums[i / kPanels][i % kPanels];
          const int tile = first + i / kPanels;
          if (tile < plan.tiles)
            shares[(tile * kWarps * kPanels + i % kPanels) * cuda::kWarp] = {pack_pair(sum[0], sum[1]),
                                                                             pack_pair(sum[2], sum[3])};
        }
      };
      constexpr int kMostTogether = 4 / kPanels;
      int first = 0;
#pragma unroll 1
      for (; first + kMostTogether / 2 < plan.tiles; first += kMostTogether)
        tiles_from.template operator()<kMostTogether>(first);
      if (first < plan.tiles) tiles_from.template operator()<kMostTogether / 2>(first);
    });
  }

  // `gradients` is [tile][panel], `stride` bytes a tile, and carries operand_scale.
  __device__ void add_gradient(const Plan& plan, int inputs, int slopes, int stride) {
    specialize(plan, [&]<int kGroups, bool kBytes>() {
      // Each group's registers are loaded for the next tile as soon as this one has used them.
      Group<kBytes, true> groups[kGroups + 1];
      Matrices next_dz = thread_.load_four<true>(slopes);
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        groups[group].load(row_of<kBytes>(plan, inputs, 0), group);
#pragma unroll 2
      for (int next = 1; next <= plan.tiles; ++next) {
        const Matrices dz = next_dz;
        const std::uint32_t row = row_of<kBytes>(plan, inputs, next);
        next_dz = thread_.load_four<true>(slopes + min(next, plan.tiles - 1) * stride);
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          const Matrices x[2] = {groups[group].half(0), groups[group].half(1)};
          groups[group].load(row, group);
#pragma unroll
          for (int i = 0; i < 2 * kPanels; ++i) {
            if (group == kGroups - 1 && i >= kPanels && !has_half(plan, 2 * group + 1)) continue;
            multiply_add(gradients_[2 * group * kPanels + i], x[i / kPanels], dz[i % kPanels * 2],
                         dz[i % kPanels * 2 + 1]);
          }
        }
      }
    });
  }

  template <int kMoments>
  __device__ void update(const Task& task, const StepRates<float>& rates) {
    const float scale = sum_scale(task.plan);

    owned_.template update<kMoments>(
        task, rates, [&](int i, int odd) { return gradients_[i / 2][2 * odd + i % 2] * scale; });
#pragma unroll
    for (int i = 0; i < kFragments; ++i) gradients_[i] = {};
  }

 private:
  static constexpr int kFragments = 2 * kMostGroups * kPanels;  // [half][panel]

  __device__ static int first_input(int half, int warp) {
    return (half / 2 * kWarps + warp) * kGroup + half % 2 * 16;
  }

  __device__ bool has_half(const Plan& plan, int half) const {
    return first_input(half, thread_.warp) < plan.first.depth;
  }

  // Pair 2f + i of fragment f: unit 2t + i, inputs 2g and 2g + 1.
  struct Place {
    const Dense& layer;
    int warp;

    __device__ int operator()(int pair) const {
      const int unit = first_unit_of(pair / 2 % kPanels) + 2 * lane_t() + pair % 2;
      const int input = first_input(pair / 2 / kPanels, warp) + 2 * lane_g();
      return unit < layer.pitch && input < layer.depth ? layer.weights + unit * layer.depth + input : -1;
    }
  };

  // A tile's 16 x 32 inputs.
  template <bool kBytes, bool kTranspose>
  struct Group {
    Matrices raw[kBytes ? 1 : 2];

    __device__ void load(std::uint32_t row, int group) {
#pragma unroll
      for (int i = 0; i < (kBytes ? 1 : 2); ++i)
        raw[i] = ldmatrix<kTranspose>(row + group * kWarps * kGroup * (kBytes ? 1 : 2) + 32 * i);
    }

    // As operand a: the even inputs, then the odd ones.
    __device__ Matrices half(int i) const {
      Matrices x = raw[kBytes ? 0 : i];
      if constexpr (kBytes) {
        x = {x[2 * i] & 0x00ff00ffU, x[2 * i + 1] & 0x00ff00ffU, __byte_perm(x[2 * i], 0, 0x4341),
             __byte_perm(x[2 * i + 1], 0, 0x4341)};
      }
      return kTranspose ? Matrices{x[0], x[2], x[1], x[3]} : x;
    }
  };

  // This lane's row of this warp's first group. Rows beyond the chunk's room repeat the last.
  template <bool kBytes>
  __device__ std::uint32_t row_of(const Plan& plan, int inputs, int tile) const {
    const int row = min(tile * kTileRows + cuda::lane_index() % 16, plan.chunk_rows - 1);
    return row * plan.row_bytes +
           (thread_.base + inputs + thread_.warp * kGroup * (kBytes ? 1 : 2) + cuda::lane_index() / 16 * 16);
  }

  // Calls work<groups that this warp has, samples are bytes>(), so that its loops have no branches inside.
  template <int kGroups = kMostGroups, class Work>
  __device__ void specialize(const Plan& plan, const Work& work) const {
    if constexpr (kGroups > 0) {
      if (!has_half(plan, 2 * (kGroups - 1))) return specialize<kGroups - 1>(plan, work);
    }
    plan.bytes ? work.template operator()<kGroups, true>() : work.template operator()<kGroups, false>();
  }

  Thread thread_;
  Owned<2 * kFragments, 0> owned_;
  Quad gradients_[kFragments] = {};
};

// A later layer. A block has the weights that lead from its own kPanels panels of the layer before to all of
// this layer's units, so it gives a part of every sum and needs every gradient. A warp owns the master
// weights of up to kRounds pairs of output panels; `shared` is the BF16 copy, [output panel][2] matrices.
template <int kPanels, int kMostOutputPanels, int kSlot>
class SplitLayer {
  static constexpr int kRounds = ceil_div(kMostOutputPanels / 2, kWarps);

 public:
  __device__ SplitLayer(const Thread& thread, const Dense& layer, int output_panels, int shared)
      : thread_(thread), layer_(layer), pairs_(output_panels / 2), shared_(shared) {}

  __device__ void load(const Task& task) {
    owned_.load(task, Place{*this});
    publish();
  }
  __device__ void store(const Task& task) const { owned_.store(task, Place{*this}); }

  // Calls deliver(output panel, words of the upper and lower eight rows) with this block's part of the sums.
  template <class Deliver>
  __device__ void forward(const Matrices& x, const float* biases, const Deliver& deliver) const {
    for_each_pair([&](int turn) {
      // Senders start at different receivers, or they would all queue at the same one.
      const int pair =
          kMostOutputPanels > 4 ? (turn + rank() / 2 + thread_.warp) % (kMostOutputPanels / 2) : turn;
      const Matrices w = thread_.load_four(shared_ + pair * 4 * kMatrixBytes);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const Pair bias =
            biases != nullptr ? cuda::load<2>(biases + (2 * pair + i) * kPanel + 2 * lane_t()) : Pair{};
        Quad sums{bias[0], bias[1], bias[0], bias[1]};
        multiply_add(sums, x, w[2 * i], w[2 * i + 1]);
        deliver(2 * pair + i, pack_pair(sums[0], sums[1]), pack_pair(sums[2], sums[3]));
      }
    });
  }

  // The gradient by this block's own inputs, for one tile. `gradients` is that tile's [output panel].
  __device__ void backward(int slopes, Quad (&dx)[kPanels]) const {
    for_each_pair([&](int pair) {
      const Matrices dz = thread_.load_four(slopes + pair * 2 * kTileBytes);
      const Matrices w = thread_.load_four<true>(shared_ + pair * 4 * kMatrixBytes);
#pragma unroll
      for (int p = 0; p < kPanels; ++p) multiply_add(dx[p], dz, w[p], w[2 + p]);
    });
  }

  // `gradients` is [tile][output panel] and `inputs` is [tile][panel]; the strides are bytes a tile.
  __device__ void add_gradient(int tiles, int slopes, int slope_stride, int inputs, int input_stride) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (own_pair(round) >= pairs_) continue;
#pragma unroll 4
      for (int tile = 0; tile < tiles; ++tile) {
        const Matrices dz =
            thread_.load_four<true>(slopes + tile * slope_stride + own_pair(round) * 2 * kTileBytes);
        const Matrices x = thread_.load_four<true>(inputs + tile * input_stride);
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
    owned_.template update<kMoments>(task, rates,
                                     [&](int i, int j) { return gradients_[i / 2][i % 2 * 2 + j]; });
#pragma unroll
    for (int i = 0; i < kFragments; ++i) gradients_[i] = {};
    publish();
  }

 private:
  static constexpr int kFragments = kRounds * kPanels;

  // A hidden layer always has all its panels; the last layer has two or four.
  template <class Visit>
  __device__ void for_each_pair(const Visit& visit) const {
#pragma unroll
    for (int pair = 0; pair < kMostOutputPanels / 2; ++pair) {
      if (kMostOutputPanels > 4 || pair == 0 || pair < pairs_) visit(pair);
    }
  }

  // Counted from the last warp, because the first ones may have a group of inputs more.
  __device__ int own_pair(int round) const { return round * kWarps + kWarps - 1 - thread_.warp; }
  __device__ int output_panel(int pair) const { return 2 * own_pair(pair / 2 / kPanels) + pair % 2; }

  // Pair 2f + i of fragment f: unit g of output panel i, inputs 2t and 2t + 1.
  struct Place {
    const SplitLayer& owner;

    __device__ int operator()(int pair) const {
      const Dense& layer = owner.layer_;
      const int unit = owner.output_panel(pair) * kPanel + lane_g();
      const int input = first_unit_of(pair / 2 % kPanels) + 2 * lane_t();
      return unit < layer.pitch && input < layer.depth ? layer.weights + unit * layer.depth + input : -1;
    }
  };

  __device__ void publish() const {
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      if (output_panel(i) >= 2 * pairs_) continue;
      word_of(at(shared_ + (2 * output_panel(i) + i / 2 % kPanels) * kMatrixBytes)) =
          pack_pair(owned_.weights[i][0], owned_.weights[i][1]);
    }
  }

  Thread thread_;
  const Dense& layer_;
  int pairs_;
  int shared_;
  Owned<2 * kFragments, kSlot> owned_;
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
    owned_.load(task, [&](int) { return share_.place; });
    publish();
  }
  __device__ void store(const Task& task) const {
    owned_.store(task, [&](int) { return share_.place; });
  }

  // Sums over rows are a GEMM with ones.
  __device__ void add_gradient(int tiles, const Thread& thread) {
    if (share_.panels == 0) return;
    const int lane = cuda::lane_index();
    const std::uint32_t row = thread.base + share_.slopes +
                              min(lane / 16, share_.panels - 1) * share_.panel_stride + lane % 16 * 16;
    Quad sums[2] = {};
#pragma unroll 4
    for (int tile = 0; tile < tiles; ++tile) {
      const Matrices dz = ldmatrix<true>(row + tile * share_.tile_stride);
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
    owned_.update<kMoments>(task, rates, [&](int, int j) { return gradient_[j] * share_.scale; });
    gradient_ = {};
    publish();
  }

 private:
  __device__ void publish() const {
    if (lane_g() < share_.panels) cuda::store(share_.shared + 2 * cuda::lane_index(), owned_.weights[0]);
  }

  BiasShare share_;
  Owned<1, kMostPairs - 1> owned_;
  Pair gradient_{};
};

}  // namespace nnladder::v4::mlp
