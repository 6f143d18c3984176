// A block's shared memory, as typed places. plan.cpp lays them out.
#pragma once

#include "common/cuda/ptx/cluster.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/kernel.cuh"
#include "v4_fused_streams/tiles/fragments.cuh"

namespace nnladder::v4::cluster {

__device__ inline int rank() { return static_cast<int>(blockIdx.x); }
__device__ inline int first_unit_of(int own_panel) {
  return (own_panel * static_cast<int>(gridDim.x) + rank()) * kPanel;
}

__device__ inline std::uint8_t* at(int offset) { return cuda::dynamic_shared<std::uint8_t>() + offset; }

// This lane's word of an 8x8 piece that is stored row by row.
__device__ inline Word& word_of(std::uint8_t* piece) {
  return reinterpret_cast<Word*>(piece)[cuda::lane_index()];
}

__device__ inline void store_tile(std::uint8_t* place, const PackedTile& tile) {
  word_of(place) = tile.upper;
  word_of(place + kPieceBytes) = tile.lower;
}

// Two 8x8 pieces, one after the other, as ldmatrix reads them. Mostly they are 16 rows of one panel.
struct SharedTile {
  int offset;

  __device__ SharedTile operator+(int tiles) const { return {offset + tiles * kTileBytes}; }
  __device__ std::uint8_t* piece(int which) const { return at(offset + which * kPieceBytes); }
};

// A tile of partial sums, which only has to be added up. A lane's two words lie together and move as one.
struct PartialTile {
  int offset;

  __device__ PartialTile operator+(int tiles) const { return {offset + tiles * kTileBytes}; }
  __device__ PackedTile& own() const { return reinterpret_cast<PackedTile*>(at(offset))[cuda::lane_index()]; }
};

// For each 16 rows of the batch, a run of tiles.
template <class Tile>
struct ByRows {
  Tile first;
  int stride;  // bytes

  __device__ Tile operator[](int row_tile) const { return {first.offset + row_tile * stride}; }
  __device__ ByRows from(int tile) const { return {first + tile, stride}; }
};

// What the compiler would otherwise work out again and again.
struct Thread {
  int warp = uniform_warp_index();
  std::uint32_t base = cuda::dynamic_shared_address();
  RowAddress own_row = base + cuda::lane_index() * kPieceRowBytes;

  // For loading this tile and the next.
  __device__ RowAddress rows_of(SharedTile tile) const { return own_row + tile.offset; }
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
__device__ inline Pair& own_targets(const Plan& plan, int role, int step, int panel) {
  return reinterpret_cast<Pair*>(at(
      plan.targets))[((2 * role + step % 2) * plan.output_panels + panel) * cuda::kWarp + cuda::lane_index()];
}

// A tile for each pair of output panels and each sender: a piece for each of the two panels.
__device__ inline SharedTile logit_partials(const Plan& plan, int role, int pair, int sender) {
  return SharedTile{plan.logit_partials} + ((role * plan.output_panels / 2 + pair) * kBlocks + sender);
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
  __device__ ByRows<PartialTile> first_partials(int step) const {
    return {{kBorrows ? inputs_of(plan, step + 1) : plan.scratch}, kPartialsStride};
  }
  // Once a warp has added up those of its rows, the scratch holds their values and gradients instead.
  __device__ ByRows<SharedTile> first_values() const { return {{plan.scratch}, kScratchStride}; }
  __device__ ByRows<SharedTile> second_values() const { return first_values().from(kFirst); }
  __device__ ByRows<SharedTile> first_gradients() const { return second_values().from(kSecond); }
  __device__ ByRows<SharedTile> logit_gradients() const { return first_gradients().from(kFirst); }

  // Likewise the second layer's partial sums, [own panel][sender], make way for the gradients of all its
  // panels.
  __device__ ByRows<PartialTile> second_partials() const { return {{plan.hidden_exchange}, kExchangeStride}; }
  __device__ ByRows<SharedTile> second_gradients() const { return {{plan.hidden_exchange}, kExchangeStride}; }
};

}  // namespace nnladder::v4::cluster
