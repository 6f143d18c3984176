// Where tiles pass between blocks, as exchange/sentinel.cuh describes. They keep the layout of the tensor
// cores' registers, so one load makes a tile an operand, with no trip through shared memory.
//
// The steps take kSlots copies of the exchange in turn, and a thread that writes a word in step s also
// empties it in the slot of step s + 2. No block starts step s before all have finished step s - 2
// (kernel.cu). So nobody still reads what is being emptied, and everybody sees it empty before looking for
// the next value.
#pragma once

#include "v4_fused_streams/exchange/sentinel.cuh"
#include "v4_fused_streams/persistent/mlp_grid/kernel.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4::grid {

using StoredTile = Stored<Tile<>>;
using StoredSums = Stored<Sums<>>;
static_assert(sizeof(StoredTile) == kTileBytes && sizeof(StoredSums) == kSumsBytes);

// This thread's part of each tile of one slot.
class Slot {
 public:
  __device__ Slot(const DeviceProgram& program, int step)
      : first_(cuda::worked_out(
            program.exchange[std::int64_t{step & (kSlots - 1)} * program.slot_tiles].own())) {}

  __device__ Words* operator[](TileIndex tile) const { return first_ + std::int64_t{tile} * cuda::kWarp; }

  // Zeros from kNowhere.
  __device__ Incoming<> request(TileIndex tile) const {
    Incoming<> incoming;
    incoming.request([&](int) { return (*this)[tile]; }, tile != kNowhere ? 1 : 0);
    return incoming;
  }

 private:
  Words* first_;
};

struct Outbox {
  Slot to_fill;
  Slot to_empty;  // two steps after the present one

  __device__ void send(TileIndex index, const Tile<>& tile) const {
    cuda::store_relaxed(to_fill[index], same_bits<Words>(tile));
    make_empty(to_empty[index]);
  }

  // What somebody waits for goes first.
  __device__ void send(const Destination& to, const Tile<>& tile) const {
    if (to.plain != kNowhere) cuda::store_relaxed(to_fill[to.plain], same_bits<Words>(tile));
    send(to.transposed, transposed(tile));
    if (to.plain != kNowhere) make_empty(to_empty[to.plain]);
  }
};

// A tile of biases is one row of them, in FP32.
using Biases = Sums<8, kTile>;

}  // namespace nnladder::v4::grid
