// How tiles pass between blocks: through L2, with the data as its own signal.
//
// A flag would cost a fence, a trip to L2 for the flag and another for the data. Instead, a word that has not
// been written yet holds kEmpty, and a reader loads its tiles until no such
// word is left in them. That needs no order between words, so relaxed accesses are enough.
//
// Somebody has to empty the words again. The steps take kSlots copies of the exchange in turn, and a thread
// that writes a word in step s also empties it in the slot of step s + 2. No block starts step s before all
// have finished step s - 2 (kernel.cu). So nobody still reads what is being emptied, and everybody sees it
// empty before looking for the next value.
#pragma once

#include "v4_fused_streams/exchange/sentinel.cuh"
#include "v4_fused_streams/persistent/mlp_grid/kernel.cuh"
#include "v4_fused_streams/persistent/mlp_grid/tile.cuh"

namespace nnladder::v4::grid {

// This lane's 16 bytes of each tile of one slot.
class Slot {
 public:
  __device__ Slot(const DeviceProgram& program, int step)
      : first_(cuda::worked_out(program.exchange +
                                std::int64_t{step & (kSlots - 1)} * program.slot_tiles * kTileBytes +
                                cuda::lane_index() * sizeof(Tile))) {}

  __device__ Tile* operator[](TileIndex tile) const {
    return reinterpret_cast<Tile*>(first_ + std::int64_t{tile} * kTileBytes);
  }

 private:
  std::uint8_t* first_;
};

struct Outbox {
  Slot to_fill;
  Slot to_empty;  // two steps after the present one

  __device__ void send(TileIndex index, const Tile& tile) const {
    cuda::store_relaxed(to_fill[index], tile);
    make_empty(to_empty[index]);
  }

  // What somebody waits for goes first.
  __device__ void send(const Destination& to, const Tile& tile) const {
    if (to.plain != kNowhere) cuda::store_relaxed(to_fill[to.plain], tile);
    send(to.transposed, transposed(tile));
    if (to.plain != kNowhere) make_empty(to_empty[to.plain]);
  }
};

// Up to kDepth neighbouring tiles from each of kRows rows, on their way into registers. They are asked for at
// once and awaited later, so that several such loads share one trip to L2. The other tiles are zeros.
template <int kRows, int kDepth>
class Incoming {
 public:
  __device__ void request(const Tile* const (&rows)[kRows], int count) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) rows_[row] = rows[row];
#pragma unroll
    for (int i = 0; i < kRows * kDepth; ++i) {
      if (i / kRows < count) load(i % kRows, i / kRows);
    }
  }

  // A lane asks again only for what it lacks, which leaves L2 to the warps that are at work.
  __device__ void await() {
    for (cuda::Patience patience; !is_whole();) {
      patience.wait();
#pragma unroll
      for (int i = 0; i < kRows * kDepth; ++i) {
        if (has_gap(tiles_[i % kRows][i / kRows])) load(i % kRows, i / kRows);
      }
    }
  }

  __device__ const Tile& operator()(int row, int k) const { return tiles_[row][k]; }

 private:
  __device__ void load(int row, int k) { tiles_[row][k] = cuda::load_relaxed(rows_[row] + k * cuda::kWarp); }

  __device__ bool is_whole() const {
    Word largest[2] = {};  // two chains of instructions
#pragma unroll
    for (int i = 0; i < kRows * kDepth * 4; ++i)
      largest[i / 2 % 2] = max(largest[i / 2 % 2], tiles_[i / 4 / kDepth][i / 4 % kDepth][i % 4]);
    return __any_sync(cuda::kAllLanes, max(largest[0], largest[1]) == kEmpty) == 0;
  }

  const Tile* rows_[kRows] = {};
  Tile tiles_[kRows][kDepth] = {};
};

class IncomingTile {
 public:
  __device__ void request(const Tile* from) { one_.request({from}, 1); }
  __device__ void request(const Slot& slot, TileIndex index) {
    one_.request({slot[index]}, index != kNowhere ? 1 : 0);
  }
  __device__ Tile await() {
    one_.await();
    return one_(0, 0);
  }

 private:
  Incoming<1, 1> one_;
};

}  // namespace nnladder::v4::grid
