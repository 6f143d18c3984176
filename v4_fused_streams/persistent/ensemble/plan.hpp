// The sizes of one member of v4.ensemble, and how the card's SMs are shared among many.
#pragma once

#include <span>
#include <string>

#include "common/cuda/device.hpp"
#include "v4_fused_streams/persistent/dense_layers.hpp"

namespace nnladder::v4::ensemble {

constexpr int kWarps = 16;
constexpr int kThreads = 32 * kWarps;
constexpr int kTile = 16;
constexpr int kSide = 2 * kTile;  // of a warp's usual share of a GEMM. Rows and widths are padded to it.
constexpr int kMostLayers = 8;
constexpr int kMostOutputs = 64;
constexpr int kMostStepsInSpan = 64;
constexpr int kHeaderBytes = 4096;  // of shared memory: the member's description and position
constexpr int kBytesBesideRow = 8;  // its key and its weight

// Where a layer's weights and biases lie in an ordinary vector of parameters.
struct FlatPlace {
  int weights = 0;
  int pitch = 0;
  int biases = 0;
};

struct Dense {
  int inputs = 0;
  int units = 0;
  int depth = 0;  // those two, padded
  int width = 0;
  Activation activation = Activation::kLinear;
  Gate gate = Gate::kNone;
  DropoutMask dropout{};
  FlatPlace flat{};

  // Its first columns in the sheet. Only a gated layer has derivatives.
  int input_column = 0;
  int output_column = 0;
  int derivative_column = 0;
  // Where it starts among the member's tiles of weights, its biases, and its columns of published tiles.
  int first_tile = 0;
  int first_bias = 0;
  int first_published = 0;

  NNL_HOST_DEVICE int tiles() const { return depth * width / (kTile * kTile); }
};

struct Plan {
  Dense layers[kMostLayers];
  int layer_count = 0;
  int tiles = 0;  // these three are of all layers
  int biases = 0;
  int published = 0;
  int sheet_pitch = 0;  // in bytes
  int batch_rows = 0;

  NNL_HOST_DEVICE int padded_rows() const { return round_up(batch_rows, kSide); }
  // Of the master weights and biases, and of each moment.
  NNL_HOST_DEVICE int floats() const { return tiles * kTile * kTile + biases; }
  double flops_per_sample() const;
  int shared_bytes(int rows) const { return kHeaderBytes + rows * (sheet_pitch + kBytesBesideRow); }
};

// Its FlatPlaces are in the model's own order.
Plan make_plan(const Model& model, int batch_rows);

// What the job lacks, to follow "takes". Empty if the kernel takes it.
std::string limit(const Job& job, const cuda::Device& device);

// The blocks that train one member during one launch.
struct Team {
  int blocks = 1;
  int sheet_rows = 0;       // that a block takes at a time
  double microseconds = 0;  // of a step, estimated
};

Team team_of(const Plan& plan, int blocks, const cuda::Device& device);

// A team for each, given its steps left. There are no more of them than SMs. The one that would end last gets
// the blocks that are left over.
std::vector<Team> share_out(std::span<const Plan* const> plans, std::span<const double> steps,
                            const cuda::Device& device);

}  // namespace nnladder::v4::ensemble
