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
  int span_parity;  // of the number of the span's first step
  int turned_now;   // the first tile of the copy that this step reads, and of the one that it writes
  int turned_next;
  Patches patches[kMostLayers];
  Score totals[kMostStepsInSpan];
};
static_assert(sizeof(Header) <= kHeaderBytes);

__device__ __forceinline__ Header& header() { return shared<Header>(0); }
__device__ __forceinline__ const Member& member() { return header().member; }

// The blocks that train one member.
class Teamwork {
 public:
  __device__ __forceinline__ explicit Teamwork(Seat* own)
      : rank(own->rank), blocks(own->blocks), share(own->share), leader(own - rank) {}

  // Afterwards each block sees all that the others wrote before.
  __device__ __forceinline__ void barrier() {
    __syncthreads();
    if (blocks == 1) return;
    goal_ += blocks;
    const GridBarrier all{&leader->arrivals};
    if (thread_in_block() == 0) all.arrive();
    if (uniform_warp_index() == 0) all.await(goal_, cuda::Patience(kMostLooks));
    __syncthreads();
  }

  __device__ __forceinline__ int thread() const { return rank * kThreads + thread_in_block(); }
  __device__ __forceinline__ int threads() const { return blocks * kThreads; }
  __device__ __forceinline__ int warp() const { return rank * kWarps + uniform_warp_index(); }
  __device__ __forceinline__ int warps() const { return blocks * kWarps; }

  int rank;
  int blocks;
  int share;
  Seat* leader;

 private:
  // A block with nothing to do waits for a whole phase, which grows with the batch. Under compute-sanitizer
  // that can take longer than the usual patience lasts.
  static constexpr int kMostLooks = 1 << 30;

  unsigned goal_ = 0;
};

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
  if constexpr (kAtOnce > 1) fly(std::integral_constant<int, 1>());
}

// A matrix of 16-bit values, with a row for each sample. Its columns are the inputs and then each layer's
// outputs. On the way back, the gradients take the outputs' place.
class Sheet {
 public:
  __device__ __forceinline__ Sheet(int rows, int pitch) : rows_(rows), pitch_(pitch) {}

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

  // By the whole block: copies that many values into each of the first `rows` rows, from source(row) on. With
  // kAhead, a thread asks for so many sources together. finish_copies() and a barrier have to follow.
  template <class Copy, int kAhead = 1, class Source>
  __device__ __forceinline__ void start_filling(int rows, int first_column, int columns,
                                                const Source& source) const {
    const Place own = own_chunk();
    in_flights<kAhead>(
        ceil_div(rows - own.row, kRowsAtOnce), [&](int i) { return source(own.row + i * kRowsAtOnce); },
        [&](int i, const std::uint16_t* from) {
          auto* to = &at<std::uint16_t>({own.row + i * kRowsAtOnce, first_column});
          __builtin_assume(from != nullptr);
#pragma unroll(Copy::kInRegisters ? 4 : 1)
          for (int column = own.column; column < columns; column += kColumnsAtOnce) {
            Copy copy;
            copy.template start<false>(to + column, from + column);
            copy.land(to + column);
          }
        });
  }

  // The other way, into a matrix with that pitch.
  __device__ __forceinline__ void copy_out(int rows, int first_column, int columns, std::uint16_t* to,
                                           int pitch) const {
    using Bytes = Pack<std::uint16_t, 8>;
    const Place own = own_chunk();
#pragma unroll 1
    for (int row = own.row; row < rows; row += kRowsAtOnce) {
#pragma unroll 2
      for (int column = own.column; column < columns; column += kColumnsAtOnce)
        cuda::store(to + (row * pitch + column), at<Bytes>({row, first_column + column}));
    }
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
  // In a copy, eight threads share a row, and each takes 16 bytes at a time.
  static constexpr int kRowsAtOnce = kThreads / 8;
  static constexpr int kColumnsAtOnce = 64;
  __device__ __forceinline__ static Place own_chunk() {
    const unsigned thread = thread_in_block();
    return {static_cast<int>(thread / 8), static_cast<int>(thread % 8 * 8)};
  }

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

// Alone on its SM, a member is likely to be one of more than L2 holds. So the block asks for its tiles ahead.
__device__ __forceinline__ void prefetch(const StoredTile* tiles, int count) {
  constexpr int kLine = 128;
  const auto* first = reinterpret_cast<const std::uint8_t*>(tiles);
#pragma unroll 1
  for (int i = thread_in_block() * kLine; i < count * static_cast<int>(sizeof(StoredTile));
       i += kThreads * kLine)
    cuda::prefetch(first + i, 1);
}

}  // namespace nnladder::v4::ensemble
