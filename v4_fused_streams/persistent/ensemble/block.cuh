// What all of a block's phases share: its member, its team, and the sheet in its shared memory.
#pragma once

#include "v4_fused_streams/exchange/grid_barrier.cuh"
#include "v4_fused_streams/persistent/ensemble/kernel.cuh"
#include "v4_fused_streams/tiles/cursor.cuh"

namespace nnladder::v4::ensemble {

// A pointer that was read from memory could point anywhere, and would get the slower generic loads.
template <class T>
__device__ __forceinline__ T* global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

struct Header {
  Member member;
  Cohort::Position position;
  StepSettings settings;  // of the present step
  float unscale;
  Score totals[kMostStepsInSpan];
};
static_assert(sizeof(Header) <= kHeaderBytes);

__device__ __forceinline__ Header& header() { return shared<Header>(0); }
__device__ __forceinline__ const Member& member() { return header().member; }

// The blocks that train one member.
class Teamwork {
 public:
  __device__ __forceinline__ explicit Teamwork(Seat* own)
      : rank(own->rank), blocks(own->blocks), leader(own - rank) {}

  // Afterwards each block sees all that the others wrote before.
  __device__ __forceinline__ void barrier() {
    __syncthreads();
    if (blocks == 1) return;
    goal_ += blocks;
    const GridBarrier all{&leader->arrivals};
    if (thread_in_block() == 0) all.arrive();
    if (uniform_warp_index() == 0) all.await(goal_);
    __syncthreads();
  }

  __device__ __forceinline__ int thread() const { return rank * kThreads + thread_in_block(); }
  __device__ __forceinline__ int threads() const { return blocks * kThreads; }
  __device__ __forceinline__ int warp() const { return rank * kWarps + uniform_warp_index(); }
  __device__ __forceinline__ int warps() const { return blocks * kWarps; }

  int rank;
  int blocks;
  Seat* leader;

 private:
  unsigned goal_ = 0;
};

// A matrix of 16-bit values, with a row for each sample. Its columns are the inputs and then each layer's
// outputs. On the way back, the gradients take the outputs' place.
class Sheet {
 public:
  __device__ __forceinline__ explicit Sheet(int rows) : rows_(rows), pitch_(member().plan.sheet_pitch) {}

  __device__ __forceinline__ int rows() const { return rows_; }
  __device__ __forceinline__ int& key(int row) const {
    return shared<int>(kHeaderBytes + rows_ * pitch_ + 8 * row);
  }
  __device__ __forceinline__ float& weight(int row) const {
    return shared<float>(kHeaderBytes + rows_ * pitch_ + 8 * row + 4);
  }
  template <class Cell>
  __device__ __forceinline__ Cell& at(Place place) const {
    return shared<Cell>(kHeaderBytes + offset_of(place));
  }

  template <int kRows, int kColumns>
  __device__ __forceinline__ void store(Place corner, const Tile<kRows, kColumns>& tile) const {
    for_each(tile, corner, [&](Place place, Word cell) { at<Word>(place) = cell; });
  }
  template <int kRows, int kColumns>
  __device__ __forceinline__ Tile<kRows, kColumns> load(Place corner) const {
    return map(places<kRows, kColumns>(corner), [&](Place place) { return at<Word>(place); });
  }

  // A GEMM's operand that starts at the corner: a function from k, in tiles, to kRows x 16 values. With
  // kTranspose, its rows are the sheet's columns, and k runs over the samples.
  template <int kRows, PieceOrder kOrder, bool kTranspose = false>
  __device__ __forceinline__ auto operand(Place corner) const {
    const SharedAddress base = cuda::shared_address(&at<Word>({0, 0}));
    const auto first = SharedTile<kOrder, kTranspose>::where([&](Chunk chunk) {
      return base + offset_of({corner.row + chunk.row(), corner.column + 8 * chunk.across});
    });
    return [first, down = kTile * pitch_](int k) {
      constexpr int kAcross = 2 * kTile;
      return load_stacked<kRows>(
          [&](int i) { return first + (kTranspose ? k * down + i * kAcross : i * down + k * kAcross); });
    };
  }

 private:
  __device__ __forceinline__ int offset_of(Place place) const {
    return place.row * pitch_ + 2 * place.column;
  }

  int rows_;
  int pitch_;
};

// The same from tiles in global memory, which lie [row][k] with `pitch` tiles in a row.
template <int kRows>
__device__ __forceinline__ auto stored_operand(StoredTile* first, int pitch) {
  const Cursor<Tile<>> top(global(first));
  return [top, pitch](int k) { return stacked<kRows>([&](int i) { return (top + i * pitch + k).load(); }); };
}

// With many members, a layer's tiles have left L2 since the last step. The block asks for them a phase ahead.
__device__ __forceinline__ void prefetch_layer(const StoredTile* all, const Dense& layer) {
  constexpr int kLine = 128;
  const auto* first = reinterpret_cast<const std::uint8_t*>(all + layer.first_tile);
#pragma unroll 1
  for (int i = thread_in_block() * kLine; i < layer.tiles() * static_cast<int>(sizeof(StoredTile));
       i += kThreads * kLine)
    cuda::prefetch(first + i, 1);
}

// Calls use(k, load(k)) for each k in turn. kAtOnce loads are on their way together, so that they share one
// trip to L2.
template <int kAtOnce, class Load, class Use>
__device__ __forceinline__ void in_flights(int count, const Load& load, const Use& use) {
  int k = 0;
  const auto fly = [&]<int kSize>(std::integral_constant<int, kSize>) {
#pragma unroll 1
    for (; k + kSize <= count; k += kSize) {
      decltype(load(0)) loaded[kSize];
      unrolled<kSize>([&](int i) { loaded[i] = load(k + i); });
      unrolled<kSize>([&](int i) { use(k + i, loaded[i]); });
    }
  };
  fly(std::integral_constant<int, kAtOnce>());
  if constexpr (kAtOnce > 2) fly(std::integral_constant<int, 2>());
  fly(std::integral_constant<int, 1>());
}

}  // namespace nnladder::v4::ensemble
