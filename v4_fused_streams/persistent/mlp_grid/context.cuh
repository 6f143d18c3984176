// What a multiplying warp has at hand.
#pragma once

#include "common/cuda/ptx/bar.cuh"
#include "v4_fused_streams/persistent/mlp_grid/slots.cuh"

namespace nnladder::v4::grid {

// A block's own memory, as Footprint lays it out.
class Memory {
 public:
  __device__ Memory(const DeviceProgram& program, int moments) : program_(program), arrays_(1 + moments) {}

  __device__ static StoredSums* scratch() { return cuda::dynamic_shared<StoredSums>(); }

  SharedPieces partials{cuda::dynamic_shared_address()};  // the same, for the rounds' partial sums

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
  __device__ const Footprint& footprint() const { return program_.footprint; }
  __device__ Order* copies() const {
    return reinterpret_cast<Order*>(scratch() + footprint().scratch_tiles +
                                    footprint().resident_tiles * arrays_);
  }

  __device__ void copy_order(int round, int warp, int place) const {
    const Order& from = program_.orders[(blockIdx.x * footprint().rounds + round) * kWarps + warp];
    auto* to = reinterpret_cast<Words*>(copies() + place * kWarps + warp);
    __syncwarp();  // nobody still reads what was there
    one_each(sizeof(Order) / sizeof(Words), [&](int i) { to[i] = reinterpret_cast<const Words*>(&from)[i]; });
    __syncwarp();  // all of it is copied
  }

  const DeviceProgram& program_;
  int arrays_;
};

// One step.
struct Context {
  const Steps& steps;
  const UpdateRule<float>& rule;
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
