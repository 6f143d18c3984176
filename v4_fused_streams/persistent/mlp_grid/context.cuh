// What a multiplying warp has at hand.
#pragma once

#include "common/cuda/ptx/bar.cuh"
#include "v4_fused_streams/persistent/mlp_grid/exchange.cuh"

namespace nnladder::v4::grid {

// A block's own memory, as Footprint lays it out.
class Memory {
 public:
  __device__ Memory(const DeviceProgram& program, int moments) : program_(program), arrays_(1 + moments) {}

  __device__ static StoredSums* scratch() { return cuda::dynamic_shared<StoredSums>(); }

  // The scratch again, by an address that stays in a register. A pointer is worked out from a special
  // register at each use, and these two lie between one block's operands and the next one's.
  __device__ void store_partial(int tile, const Sums& sums) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) cuda::store_shared(own_side(tile, side), sums.sides[side].values);
  }
  __device__ Sums load_partial(int tile) const {
    Sums sums;
#pragma unroll
    for (int side = 0; side < 2; ++side) cuda::load_shared(sums.sides[side].values, own_side(tile, side));
    return sums;
  }

  // Of the block's owned tile number `index`.
  __device__ StoredSums* home(int index) const {
    const int beyond = index - footprint().resident_tiles;
    if (beyond < 0) return scratch() + footprint().scratch_tiles + index * arrays_;
    return reinterpret_cast<StoredSums*>(program_.spill) +
           (static_cast<int>(blockIdx.x) * footprint().spilled_tiles + beyond) * arrays_;
  }

  __device__ void hold_orders(int warp) const {
    for (int round = 0; round < footprint().held_rounds; ++round) copy_order(round, warp, round);
  }

  // Orders are always read from shared memory. Those that have no place there pass through a spare one.
  __device__ const Order& order(int round, int warp) const {
    if (round >= footprint().held_rounds) copy_order(round, warp, footprint().held_rounds);
    return copies()[min(round, footprint().held_rounds) * kWarps + warp];
  }

 private:
  __device__ RowAddress own_side(int tile, int side) const {
    return own_ + tile * kSumsBytes + side * kSumsBytes / 2;
  }
  __device__ const Footprint& footprint() const { return program_.footprint; }
  __device__ Order* copies() const {
    return reinterpret_cast<Order*>(scratch() + footprint().scratch_tiles +
                                    footprint().resident_tiles * arrays_);
  }

  __device__ void copy_order(int round, int warp, int place) const {
    const auto* from = reinterpret_cast<const Tile*>(
        program_.orders + (blockIdx.x * footprint().rounds + round) * kWarps + warp);
    auto* to = reinterpret_cast<Tile*>(copies() + place * kWarps + warp);
    __syncwarp();  // no lane still reads what was there
    if (cuda::lane_index() < static_cast<int>(sizeof(Order) / sizeof(Tile)))
      to[cuda::lane_index()] = from[cuda::lane_index()];
    __syncwarp();  // every lane's part is copied
  }

  const DeviceProgram& program_;
  int arrays_;
  RowAddress own_ = cuda::dynamic_shared_address() + cuda::lane_index() * sizeof(Accumulator);
};

// One step.
struct Context {
  const Steps& steps;
  const LayerDropout* dropouts;
  const Memory& memory;
  int warp;
  int step;
  StepSettings settings;
  Slot now;
  Slot next;
  Slot after_next;

  __device__ Outbox to_this_step() const { return {now, after_next}; }
  __device__ Outbox to_next_step() const { return {next, after_next}; }
  __device__ static void barrier() { cuda::sync_some<kWarps * cuda::kWarp>(); }
};

}  // namespace nnladder::v4::grid
