// A block's shared memory, as typed places. plan.cpp lays them out.
#pragma once

#include "v4_fused_streams/exchange/cluster.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/kernel.cuh"

namespace nnladder::v4::cluster {

template <class T>
using Cores = cuda::Ampere<T>;

__device__ inline int first_unit_of(int own_panel) {
  return (own_panel * static_cast<int>(gridDim.x) + rank()) * kPanel;
}

using Piece = Stored<Tile<8, 8>>;
static_assert(2 * sizeof(Piece) == kTileBytes);

// Room for two pieces, which mostly are 16 rows of one panel.
struct Spot {
  int offset;

  __device__ Spot operator+(int spots) const { return {offset + spots * kTileBytes}; }
  __device__ Piece* pieces() const { return &shared<Piece>(offset); }  // as ldmatrix reads them
  // Partial sums only have to be added up, so there a thread's cells lie together and move as one.
  __device__ Stored<Tile<16, 8>>& partial() const { return shared<Stored<Tile<16, 8>>>(offset); }
};

// For each 16 rows of the batch, a run of spots.
struct ByRows {
  Spot first;
  int stride;  // bytes

  __device__ Spot operator[](int row_tile) const { return {first.offset + row_tile * stride}; }
  __device__ ByRows from(int spot) const { return {first + spot, stride}; }
};

// What the compiler would otherwise work out again and again.
struct Thread {
  int warp = uniform_warp_index();
  SharedAddress base = cuda::dynamic_shared_address();
  SharedPieces pieces{base};

  // This panel and the next.
  template <bool kTranspose = false>
  __device__ Tile<> load(Spot spot) const {
    return pieces.load<kDownFirst, kTranspose>(spot.offset);
  }
};

struct Control {
  cuda::Barrier inputs_filled[2];
  cuda::Barrier second_partials;
  cuda::Barrier logit_partials;
  cuda::Barrier logit_gradients;
  cuda::Barrier second_gradients;
  alignas(16) float first_biases[2 * kPanel];
  float second_biases[2 * kPanel];
  float last_biases[kMostOutputs];
  StepSettings settings;  // of this step
};
static_assert(sizeof(Control) <= kControlBytes);

__device__ inline Control& control() { return *cuda::dynamic_shared<Control>(); }

// The samples and their targets have two buffers each, which the steps use in turn.
__device__ inline int inputs_of(const Plan& plan, int step) {
  return plan.inputs + (step & 1) * plan.buffer_bytes;
}
__device__ inline Stored<Sums<8, kPanel>>* targets_of(const Plan& plan, int role, int step) {
  return &shared<Stored<Sums<8, kPanel>>>(plan.targets) + (2 * role + step % 2) * plan.output_panels;
}

// A spot for each pair of output panels and each sender: a piece for each of the two panels.
__device__ inline Spot logit_partials(const Plan& plan, int role, int pair, int sender) {
  return Spot{plan.logit_partials} + ((role * plan.output_panels / 2 + pair) * kBlocks + sender);
}

// The buffers whose shape depends on kFirst and kSecond, a block's panels in each hidden layer.
template <int kFirst, int kSecond>
struct Buffers {
  static constexpr int kScratchStride = scratch_stride(kFirst, kSecond);
  static constexpr int kExchangeStride = kBlocks * kSecond * kTileBytes;
  static constexpr int kPartialsStride = partials_stride(kFirst);
  static constexpr bool kBorrows = borrows_buffer(kFirst, kSecond);
  static_assert((2 * kFirst + kSecond + kMostOutputs / kPanel) * kTileBytes <= kScratchStride);

  const Plan& plan;

  // [warp][panel]
  __device__ ByRows first_partials(int step) const {
    return {{kBorrows ? inputs_of(plan, step + 1) : plan.scratch}, kPartialsStride};
  }
  // Once a warp has added up those of its rows, the scratch holds their values and gradients instead.
  __device__ ByRows first_values() const { return {{plan.scratch}, kScratchStride}; }
  __device__ ByRows second_values() const { return first_values().from(kFirst); }
  __device__ ByRows first_gradients() const { return second_values().from(kSecond); }
  __device__ ByRows logit_gradients() const { return first_gradients().from(kFirst); }

  // Likewise the second layer's partial sums, [own panel][sender], make way for the gradients of all its
  // panels.
  __device__ ByRows second_partials() const { return {{plan.hidden_exchange}, kExchangeStride}; }
  __device__ ByRows second_gradients() const { return {{plan.hidden_exchange}, kExchangeStride}; }
};

}  // namespace nnladder::v4::cluster
