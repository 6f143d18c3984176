// A weight gradient is often a small matrix with a very long sum: 24 x 32 over 147,456 pixels for the cnn
// preset's first layer. Tiles alone would keep one block busy, so k is shared out among blocks as well:
// split-K. The first dense layer behind a convolution has a long sum going forward too.
#pragma once

#include <algorithm>

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

constexpr int kShortestSplit = 512;
constexpr int kShortestPatchSplit = 256;  // pixels, where all taps share them
constexpr int kBlocksPerSm = 2;

// Of `count` packs that lie `stride` floats apart, in their order. kAtOnce loads are on their way together,
// which a loop that the compiler unrolls would not do for its remainder.
template <int kSize, int kAtOnce>
__device__ Pack<float, kSize> sum_of(const float* first, int count, unsigned stride) {
  Pack<float, kSize> sum{};
#pragma unroll 1
  for (unsigned at = 0; count > 0; count -= kAtOnce, at += kAtOnce * stride) {
    Pack<float, kSize> loaded[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i < count) loaded[i] = load<kSize>(first + (at + i * stride));
    }
#pragma unroll
    for (const auto& one : loaded) sum += one;
  }
  return sum;
}

// The parts of a result, [split][count]. Its first `used` values are finished, as rows of `columns`.
class Parts {
 public:
  Parts(const float* values, int splits, int count, int used, int columns)
      : values_(values),
        splits_(splits),
        count_(count),
        used_(used),
        columns_(columns),
        quads_(cuda::kBlock / std::min<int>(32, std::bit_ceil<unsigned>(ceil_div(splits, 8)))),
        sharers_(cuda::kBlock / quads_.value()) {}

  // For a grid that is there already. How many splits it has is said later.
  static Parts shared_out(const float* values, int count, int blocks, int threads) {
    Parts parts(values, 1, count, count, count);
    parts.quads_ = Divisor(std::clamp(ceil_div(count / 4, blocks), threads / 16, threads));
    parts.sharers_ = Divisor(threads / parts.quads_.value());
    return parts;
  }
  __device__ Parts of_first(int splits) const {
    Parts parts = *this;
    parts.splits_ = splits;
    return parts;
  }

  int blocks() const { return ceil_div(used_ / 4, quads_.value()); }
  __device__ bool has_block(int block) const { return 4 * block * quads_.value() < used_; }
  double bytes() const { return 1.0 * splits_ * count_ * sizeof(float); }

  // Adds one block's parts and hands the sums to the epilogue. Several threads share out the splits of the
  // same four values, and each calls add_up(first, count, stride) for its own. `shares` is shared memory with
  // a place for each thread, and sync() their barrier.
  template <class Epilogue, class AddUp, class Sync>
  __device__ void finish(int block, int thread, const Epilogue& epilogue, Quad* shares, const AddUp& add_up,
                         const Sync& sync) const {
    const auto [sharer, quad] = quads_.divide(thread);
    const int i = (block * quads_.value() + quad) * 4;
    const auto [row, column] = columns_.divide(i);
    const bool leads = i < used_ && sharer == 0;
    typename Epilogue::Fetched fetched{};
    if (leads) fetched = epilogue.fetch(row, column);

    const int own = i < used_ && sharer < sharers_.value()
                        ? sharers_.divide(splits_ - sharer + sharers_.value() - 1).quotient
                        : 0;
    shares[thread] = add_up(values_ + (sharer * count_ + i), own, sharers_.value() * count_);
    sync();  // every share is written
    if (!leads) return;
    const Quad sum[1] = {sum_of<4, 8>(shares[quad].values, sharers_.value(), 4 * quads_.value())};
    epilogue.store(row, column, fetched, sum);
  }

 private:
  const float* values_;
  int splits_;
  int count_;
  int used_;
  Divisor columns_;
  Divisor quads_;    // of a block
  Divisor sharers_;  // threads a quad
};

template <class Epilogue>
__global__ void finish_parts_kernel(Parts parts, Epilogue epilogue) {
  __shared__ Quad shares[cuda::kBlock];
  cuda::await_previous_kernel(parts, epilogue);
  const auto add_up = [](auto... own) { return sum_of<4, 8>(own...); };
  parts.finish(blockIdx.x, threadIdx.x, epilogue, shares, add_up, [] { __syncthreads(); });
}

template <class Epilogue>
void finish_parts(Work work, const Parts& parts, const Epilogue& epilogue, const StreamContext& context) {
  work.bytes += parts.bytes();
  cuda::launch(work, finish_parts_kernel<Epilogue>, context.launch(parts.blocks(), cuda::kBlock), parts,
               epilogue);
}

template <class T>
void finish_update(const float* partials, int splits, const Update<T>& update, const StreamContext& context) {
  finish_parts({"finish_update", update.bytes()},
               {partials, splits, update.count, update.trained, update.count}, update, context);
}

// The epilogue of a forward GEMM with split-K. A weight gradient's is Update itself.
struct StorePart {
  static constexpr int kRows = 1;
  struct Fetched {};

  float* parts;
  int rows;
  int columns;

  __device__ Fetched fetch(int /*row*/, int /*column*/) const { return {}; }
  __device__ void store(int row, int column, Fetched /*nothing*/, const Quad (&accumulators)[1]) const {
    cuda::store(parts + ((blockIdx.z * rows + row) * columns + column), accumulators[0]);
  }
};

template <class Tile, class Gemm>
int tiles_of(const Gemm& gemm) {
  return ceil_div(gemm.m(), Tile::kM) * ceil_div(gemm.n(), Tile::kN);
}

template <class Tile, class Gemm>
int splits_for(const Gemm& gemm, int sm_count) {
  const int tiles = tiles_of<Tile>(gemm);
  if (Gemm::kPass != Pass::kGradient || 2 * tiles > sm_count) return 1;
  return std::max(1, std::min(kBlocksPerSm * sm_count / tiles, gemm.k() / kShortestSplit));
}

// Whether this tile is mostly used, and makes enough blocks to occupy most of the card.
template <class Tile, class Gemm>
bool suits(const Gemm& gemm, int sm_count) {
  return 2 * gemm.m() > Tile::kM && 2 * gemm.n() > Tile::kN &&
         10 * tiles_of<Tile>(gemm) * splits_for<Tile>(gemm, sm_count) >= 7 * sm_count;
}

// Enough for any layer's splits: an SM's blocks hold at most 64 outputs by 576 weights, and their biases.
inline std::size_t partials_size(const Layout& layout, std::size_t rows, int sm_count) {
  std::size_t size = 0;
  for (const PackedLayer& layer : layout.layers()) {
    const int shortest = layer.kind == LayerKind::kConv ? kShortestPatchSplit : kShortestSplit;
    size = std::max(size, rows * layer.out.pixels() / shortest * layer.parameter_count());
  }
  return std::min(size, std::size_t{64} * 577 * sm_count);
}

// A block's first accumulator, and its share of the sum.
struct BlockPlace {
  int first_row;
  int first_column;
  int first_k;
  int depth;
};

// Where a launch's blocks lie in the GEMM: x counts tiles down, y tiles across, and z splits.
struct TileGrid {
  int first_column;
  int split_depth;

  template <class Tile>
  __device__ BlockPlace own_place(int k) const {
    const int first_k = blockIdx.z * split_depth;
    return {static_cast<int>(blockIdx.x * Tile::kM), static_cast<int>(first_column + blockIdx.y * Tile::kN),
            first_k, min(split_depth, k - first_k)};
  }
};

// Launches kernel(gemm, epilogue, tile grid) with a block for each tile and split.
template <class Tile, class Gemm, class Epilogue>
void launch_tiles(const Work& work, void (*kernel)(Gemm, Epilogue, TileGrid), std::size_t shared_bytes,
                  const Gemm& gemm, const Epilogue& epilogue, int sm_count, const StreamContext& context) {
  // A grid's y is short, so a GEMM of millions of columns takes several launches.
  const auto launch = [&](const Epilogue& ending, int split_depth) {
    const int across = ceil_div(gemm.n(), Tile::kN);
    const int most = context.gpu->device.most_grid_y;
    for (int done = 0; done < across; done += most) {
      const dim3 grid(ceil_div(gemm.m(), Tile::kM), std::min(most, across - done),
                      (gemm.k() - 1) / split_depth + 1);
      cuda::launch(work.times(1.0 * grid.y / across), kernel,
                   context.launch(grid, Tile::kThreads, shared_bytes), gemm, ending,
                   TileGrid{done * Tile::kN, split_depth});
    }
  };
  if constexpr (Gemm::kPass == Pass::kGradient) {
    const int wanted =
        std::min<int>(splits_for<Tile>(gemm, sm_count), context.partials_size / epilogue.count);
    if (wanted > 1) {
      const int split_depth = round_up(ceil_div(gemm.k(), wanted), Tile::kDepth);
      Epilogue store_parts = epilogue;
      store_parts.partials = context.partials;
      launch(store_parts, split_depth);
      return finish_update(context.partials, ceil_div(gemm.k(), split_depth), epilogue, context);
    }
  }
  launch(epilogue, gemm.k());
}

}  // namespace nnladder::v4
