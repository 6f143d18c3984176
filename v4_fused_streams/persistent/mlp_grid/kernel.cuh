#pragma once

#include "v4_fused_streams/gemm/fused_layer.cuh"
#include "v4_fused_streams/persistent/mlp_grid/program.hpp"

namespace nnladder::v4::grid {

// Dropout, augmentation and weighted targets get a kernel of their own, so that the plain one does not pay
// for them.
template <class Cores>
struct Regularized : Cores {
  static constexpr bool kRegularized = true;
};
template <class Cores>
constexpr bool kIsRegularized = requires { Cores::kRegularized; };

struct LayerDropout {
  DropoutMask mask;
  int units = 0;
};

// One launch: any number of consecutive steps.
struct Steps {
  cuda::DeviceState<float> master;
  UpdateRule<float> rule;
  Samples data;   // in device memory
  Batch samples;  // of all the steps
  int batch_rows;
  Criterion criterion;
  const StepSettings* settings;  // [step]
  Score* scores;                 // [sample]

  NNL_HOST_DEVICE int count() const { return ceil_div(samples.rows, batch_rows); }
  __device__ int rows_of(int step) const { return min(batch_rows, samples.rows - step * batch_rows); }
};

// A plan's program in device memory, with the memory that it works in.
struct DeviceProgram {
  DeviceProgram(const Plan& plan, int shared_bytes, cuda::DeviceMemory& memory);

  Footprint footprint;
  const Order* orders;           // [block][footprint.rounds][warp]
  const int* round_counts;       // [block]
  const TileIndex* ones;         // [layer]
  const LayerDropout* dropouts;  // [layer]
  int layers;
  BothWays inputs;
  Matrix keys;
  int row_tiles;
  int slot_tiles;
  std::uint8_t* exchange;  // [kSlots][slot_tiles] tiles, and then the count of finished steps
  std::uint8_t* spill;     // [block][footprint.spilled_tiles][1 + moments] tiles in FP32

  NNL_HOST_DEVICE std::size_t exchange_bytes() const { return std::size_t{kSlots} * slot_tiles * kTileBytes; }
  NNL_HOST_DEVICE unsigned* finished() const {
    return reinterpret_cast<unsigned*>(exchange + exchange_bytes());
  }
};

// Changes the master weights and their moments, and not the GEMMs' copy.
void train(const Plan& plan, const DeviceProgram& program, const Steps& steps, Precision precision,
           cuda::Gpu& gpu);

}  // namespace nnladder::v4::grid
