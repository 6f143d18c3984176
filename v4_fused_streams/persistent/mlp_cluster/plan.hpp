// How a cluster of 16 blocks holds an MLP. kernel.cu explains the algorithm.
#pragma once

#include <cstdint>
#include <optional>

#include "v4_fused_streams/persistent/dense_layers.hpp"

namespace nnladder::v4::cluster {

constexpr int kBlocks = 16;
constexpr int kWarps = 8;
constexpr int kThreads = kWarps * 32;
constexpr int kPanel = 8;       // units; panel p of a hidden layer belongs to block p % kBlocks
constexpr int kTileRows = 16;   // samples; tile i of a batch belongs to warp i
constexpr int kOwnedRows = 8;   // samples whose loss a block computes
constexpr int kGroup = 32;      // inputs; group i belongs to warp i % kWarps
constexpr int kMostGroups = 4;  // a warp
constexpr int kTileBytes = kTileRows * kPanel * 2;  // a tile of rows by a panel

constexpr int kMostInputs = kWarps * kMostGroups * kGroup;
constexpr int kMostUnits[] = {2 * kBlocks * kPanel, kBlocks* kPanel};  // in each hidden layer
constexpr int kMostOutputs = 32;
constexpr int kMostBatch = kWarps * kTileRows;

// With two panels, the warps' partial sums for the first layer would not fit beside two batches of 128. They
// wait in the idle buffer for samples. A second hidden layer needs that much room again, so there it would
// not help.
constexpr bool borrows_buffer(int first_panels, int second_panels) {
  return first_panels == 2 && second_panels == 0;
}

// Bytes a tile of rows: of those partial sums, [kWarps][first_panels] tiles, and of the scratch, which holds
// them unless they are in a borrowed buffer.
constexpr int partials_stride(int first_panels) { return kWarps * first_panels * kTileBytes; }
constexpr int scratch_stride(int first_panels, int second_panels) {
  return partials_stride(borrows_buffer(first_panels, second_panels) ? 1 : first_panels);
}

struct Plan {
  DenseLayer first;
  DenseLayer second;  // no units if there is one hidden layer
  DenseLayer last;
  int roles = 1;         // a block: with 2, half as many blocks do the work
  int first_panels = 0;  // a block
  int second_panels = 0;
  int output_panels = 0;  // in all: 2 or 4

  bool fp16 = false;  // else BF16
  bool bytes = true;  // else the samples are in that format
  // Most jobs sort bytes into at most 16 classes, through ReLUs and by cross-entropy. Finding that out in
  // every step would take a tenth of it, so they have kernels of their own.
  bool is_common = false;
  int row_bytes = 0;  // of a sample, in global and shared memory
  int rows = 0;       // of a full batch
  int tiles = 0;
  int buffer_bytes = 0;  // for one batch's samples

  // Offsets in shared memory.
  int inputs = 0;           // two buffers of [rows][row_bytes]
  int scratch = 0;          // [tiles][scratch_stride]
  int hidden_exchange = 0;  // [tiles][kBlocks * second_panels] tiles
  int logit_partials = 0;   // [role][pair of output panels][kBlocks][2] pieces
  int second_weights = 0;   // [output panel][2] pieces
  int last_weights = 0;
  int targets = 0;  // float [role][2][output_panels][kOwnedRows][kPanel]
  int shared_bytes = 0;
};

constexpr int kControlBytes = 512;  // at offset 0: barriers and biases

// None for a job that the cluster does not hold, or that the grid kernel trains faster: one with Adam, whose
// moments find no room in the registers. The model is inside grid::limit.
std::optional<Plan> make_plan(const Job& job, int shared_bytes);

// The same bits from half as many blocks, if they hold the model. That takes less than twice as long.
std::optional<Plan> halved(Plan plan, int shared_bytes);

}  // namespace nnladder::v4::cluster
