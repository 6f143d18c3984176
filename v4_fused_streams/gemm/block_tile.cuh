// What v4's GEMM kernels share: how a block walks over an operand, and how it hands over its accumulators.
#pragma once

#include "common/cuda/warp.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

// Deals a kSide x kDepth tile of an operand out to a block's threads in 16-byte chunks. The tile keeps the
// operand's orientation, and neighbouring threads take neighbouring chunks, so both ways are coalesced.
template <class Operand, bool kAlongK, int kSide, int kDepth, int kThreads>
class TileReader {
 public:
  using T = typename Operand::Value;
  static constexpr bool kAlong = kAlongK;
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kRows = kAlong ? kSide : kDepth;
  static constexpr int kColumns = kAlong ? kDepth : kSide;
  static constexpr int kChunksPerRow = kColumns / kChunk;
  static constexpr int kRowsPerRound = kThreads / kChunksPerRow;
  static constexpr int kRounds = kRows / kRowsPerRound;
  static_assert(kThreads % kChunksPerRow == 0 && kRows % kRowsPerRound == 0);

  // Where this thread's chunk of a round lies in the tile.
  __device__ static int row(int round) { return threadIdx.x / kChunksPerRow + round * kRowsPerRound; }
  __device__ static int column() { return threadIdx.x % kChunksPerRow * kChunk; }

  // `first` is the tile's first m or n. The half of each address that does not depend on k is found once.
  __device__ TileReader(const Operand& operand, int first) : operand_(operand) {
    if constexpr (kAlong) {
#pragma unroll
      for (int round = 0; round < kRounds; ++round) rows_[round] = operand.row(first + row(round));
    } else {
      column_ = operand.column(first + column());
    }
  }

  // Calls visit(round, address or null) for this thread's chunks of the tile that starts at `first_k`.
  template <class Visit>
  __device__ void read(int first_k, const Visit& visit) {
    if constexpr (kAlong) column_ = operand_.column(first_k + column());
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if constexpr (!kAlong) rows_[round] = operand_.row(first_k + row(round));
      visit(round, operand_.find(rows_[round], column_));
    }
  }

 private:
  const Operand& operand_;
  typename Operand::Row rows_[kRounds];
  typename Operand::Column column_;
};

// A block's finished accumulators in shared memory, [kSplits][kRows][kPitch], on their way to an epilogue.
// Going through shared memory adds up the parts of warps that split k, and gives each thread four
// neighbouring columns whatever the arithmetic fused layers' own layout was.
template <int kRows, int kColumns, int kSplits, int kThreads, class Epilogue>
class AccumulatorTile {
 public:
  static constexpr int kPitch = kColumns + 8;  // rows start eight banks apart
  static constexpr int kFloats = kSplits * kRows * kPitch;

  __device__ static int index(int split, int row, int column) {
    return (split * kRows + row) * kPitch + column;
  }

  __device__ AccumulatorTile(const Epilogue& epilogue, int first_row, int first_column, int m, int n)
      : epilogue_(epilogue),
        first_row_(first_row),
        column_(first_column + tile_column()),
        end_row_(column_ < n ? min(m - first_row, kRows) : 0) {
    // A small tile is a matter of latency: its fetch travels while the GEMM runs.
    if (kItems == 1 && tile_row(0) < end_row_) prefetched_ = epilogue.fetch(first_row + tile_row(0), column_);
  }

  // All of `accumulators` must be written and visible.
  __device__ void finish(const float* accumulators) const {
    finish_items(accumulators);
    measure(accumulators);
  }

  // The same, for a thread with dozens of items. A branch makes each item wait for the one before it, so a
  // whole tile with a common epilogue has a loop without any.
  __device__ void finish_large(const float* accumulators) const {
    constexpr int kTogether = sizeof(typename Epilogue::Fetched) <= sizeof(Quad) ? 16 : 8;
    static_assert(kItems * kRowsPerRound == kRows && kItems % kTogether == 0);
    const auto finish_whole = [&](const auto& known) {
#pragma unroll 1
      for (int first = 0; first < kItems; first += kTogether) {
        typename Epilogue::Fetched fetched[kTogether];
#pragma unroll
        for (int i = 0; i < kTogether; ++i)
          fetched[i] = known.fetch(first_row_ + tile_row(first + i), column_);
#pragma unroll
        for (int i = 0; i < kTogether; ++i) store_item(known, accumulators, tile_row(first + i), fetched[i]);
      }
    };
    const bool is_finished = end_row_ == kRows && epilogue_.with_constants(finish_whole);
    if (!is_finished && end_row_ > 0) finish_items(accumulators);
    measure(accumulators);
  }

 private:
  __device__ void finish_items(const float* accumulators) const {
#pragma unroll 1
    for (int first = 0; first < kItems; first += kInFlight) {
      typename Epilogue::Fetched fetched[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int row = tile_row(first + i);
        if (row < end_row_)
          fetched[i] = kItems == 1 ? prefetched_ : epilogue_.fetch(first_row_ + row, column_);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int row = tile_row(first + i);
        if (row >= end_row_) continue;
        store_item(epilogue_, accumulators, row, fetched[i]);
      }
    }
  }

  // A thread takes one column.
  __device__ void measure([[maybe_unused]] const float* accumulators) const {
    if constexpr (kMayMeasure<Epilogue>) {
      static_assert(kRows >= kFewestRowsOfPart && kColumns <= kThreads);
      if (epilogue_.moments.parts == nullptr) return;
      const int own = static_cast<int>(threadIdx.x);
      const int column = column_ - tile_column() + own;
      const int rows = min(epilogue_.rows - first_row_, kRows);
      if (own >= kColumns || column >= epilogue_.pitch || rows <= 0) return;
      const auto sum_at = [&](int row) {
        float sum = accumulators[index(0, row, own)];
#pragma unroll
        for (int split = 1; split < kSplits; ++split) sum += accumulators[index(split, row, own)];
        return sum;
      };
      const auto moments_of = [&](int count, const auto& value) {
        ShiftedSums sums{as_stored<typename Epilogue::Value>(value(0))};
#pragma unroll 8
        for (int i = 0; i < count; ++i) sums.add(as_stored<typename Epilogue::Value>(value(i)));
        return sums.of(count);
      };
      // Only before a pool does the GEMM keep its biases.
      const auto pooled = [&, bias = epilogue_.biases[column]](int window) {
        float best = sum_at(4 * window);
        unrolled<3>([&](int i) { best = fmaxf(best, sum_at(4 * window + i + 1)); });
        return best + bias;
      };
      const bool pools = Epilogue::kRows == 4 && epilogue_.argmax != nullptr;
      epilogue_.moments.parts[first_row_ / kRows * epilogue_.pitch + column] =
          pools ? moments_of(rows / 4, pooled) : moments_of(rows, sum_at);
      if (first_row_ == 0 && column == 0) *epilogue_.moments.count = ceil_div(epilogue_.rows, kRows);
    }
  }

  template <class Known>
  __device__ void store_item(const Known& epilogue, const float* accumulators, int row,
                             const typename Epilogue::Fetched& fetched) const {
    Quad item[Epilogue::kRows];
#pragma unroll
    for (int r = 0; r < Epilogue::kRows; ++r) {
      item[r] = load<4>(accumulators + index(0, row + r, tile_column()));
#pragma unroll
      for (int split = 1; split < kSplits; ++split)
        item[r] += load<4>(accumulators + index(split, row + r, tile_column()));
    }
    epilogue.store(first_row_ + row, column_, fetched, item);
  }

  static constexpr int kQuads = kColumns / 4;
  static constexpr int kRowsPerRound = kThreads / kQuads * Epilogue::kRows;
  static constexpr int kItems = ceil_div(kRows, kRowsPerRound);  // a thread
  static constexpr int kInFlight = Epilogue::kRows > 1 ? 1 : (kItems < 4 ? kItems : 4);

  __device__ static int tile_row(int item) {
    return threadIdx.x / kQuads * Epilogue::kRows + item * kRowsPerRound;
  }
  __device__ static int tile_column() { return threadIdx.x % kQuads * 4; }

  const Epilogue& epilogue_;
  int first_row_;
  int column_;
  int end_row_;  // in the tile
  typename Epilogue::Fetched prefetched_{};
};

// The bias gradient rides along with the weight gradient: in the first column of blocks, each thread adds
// up the chunks of dy that pass through its hands anyway.
template <class Reader, int kThreads>
class BiasGradient {
 public:
  static constexpr int kWarps = kThreads / cuda::kWarp;
  static constexpr int kFloats = kWarps * Reader::kColumns;

  __device__ static bool wanted(int first_column) { return first_column == 0; }
  __device__ void add(const Pack<typename Reader::T, Reader::kChunk>& chunk) {
    accumulators_ += chunk.template as<float>();
  }

  // Before a barrier.
  __device__ void publish(float* shared) {
#pragma unroll
    for (int j = 0; j < Reader::kChunk; ++j)
      accumulators_[j] = cuda::warp_sum<Reader::kChunksPerRow>(accumulators_[j]);
    if (cuda::lane_index() < Reader::kChunksPerRow) {
      store(shared + threadIdx.x / cuda::kWarp * Reader::kColumns + Reader::column(), accumulators_);
    }
  }

  // After it.
  template <class Epilogue>
  __device__ static void finish(const float* shared, const Epilogue& epilogue, int first_output,
                                int outputs) {
    const int column = threadIdx.x * 4;
    if (column >= Reader::kColumns || first_output + column >= outputs || !epilogue.has_biases()) return;
    const auto fetched = epilogue.fetch(outputs, first_output + column);
    Quad sum[1] = {};
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum[0] += load<4>(shared + warp * Reader::kColumns + column);
    epilogue.store(outputs, first_output + column, fetched, sum);
  }

 private:
  Pack<float, Reader::kChunk> accumulators_{};
};

}  // namespace nnladder::v4
