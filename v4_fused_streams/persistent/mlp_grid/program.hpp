// A plan, spelled out as each warp's orders.
#pragma once

#include <vector>

#include "v4_fused_streams/persistent/mlp_grid/plan.hpp"

namespace nnladder::v4::grid {

// What a block keeps in shared memory, in this order. Whatever does not fit there stays in L2.
struct Footprint {
  int scratch_tiles = 0;   // of partial sums
  int resident_tiles = 0;  // of master weights, each with its moments
  int spilled_tiles = 0;
  int rounds = 0;       // of the busiest block, in a step
  int held_rounds = 0;  // whose orders stay; there is room for one more
  int shared_bytes = 0;
};

struct Program {
  Footprint footprint;
  std::vector<Order> orders;      // [block][footprint.rounds][warp]
  std::vector<int> round_counts;  // [block]
  std::vector<TileIndex> ones;    // where the row of ones starts, under each layer's transposed inputs
};

Program write_program(const Plan& plan, int shared_bytes);

}  // namespace nnladder::v4::grid
