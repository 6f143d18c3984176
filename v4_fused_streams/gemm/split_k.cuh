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
constexpr int kBlocksPerSm = 2;

// The parts of a result, [split][count]. Its first `used` values are finished, as rows of `columns`.
struct Parts {
  const float* values;
  int splits;
  int count;
  int used;
  Divisor columns;
};

// Adds the parts and hands the sums to the epilogue. threadIdx.x owns four values; threadIdx.y shares out
// their splits.
template <class Epilogue>
__global__ void finish_parts_kernel(Parts parts, Epilogue epilogue) {
  __shared__ Quad shares[cuda::kBlock];
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) * 4;
  const auto [row, column] = parts.columns.divide(i);
  const bool leads = i < parts.used && threadIdx.y == 0;
  cuda::await_previous_kernel();
  typename Epilogue::Fetched fetched{};
  if (leads) fetched = epilogue.fetch(row, column);

  Quad sum[1] = {};
  if (i < parts.used) {
#pragma unroll 8
    for (int split = threadIdx.y; split < parts.splits; split += blockDim.y) {
      sum[0] += load<4>(parts.values + (split * parts.count + i));
    }
  }
  shares[threadIdx.y * blockDim.x + threadIdx.x] = sum[0];
  __syncthreads();  // every share is written
  if (!leads) return;
  for (unsigned y = 1; y < blockDim.y; ++y) sum[0] += shares[y * blockDim.x + threadIdx.x];
  epilogue.store(row, column, fetched, sum);
}

template <class Epilogue>
void finish_parts(Work work, const Parts& parts, const Epilogue& epilogue, const StreamContext& context) {
  const int sharers = std::min<int>(32, std::bit_ceil<unsigned>(ceil_div(parts.splits, 8)));
  const int quads = cuda::kBlock / sharers;
  work.bytes += 1.0 * parts.splits * parts.count * sizeof(float);
  cuda::launch(work, finish_parts_kernel<Epilogue>,
               context.launch(ceil_div(parts.used / 4, quads), dim3(quads, sharers)), parts, epilogue);
}

template <class T>
void finish_update(const float* partials, int splits, const Update<T>& update, const StreamContext& context) {
  finish_parts({"finish_update", update.bytes()},
               {partials, splits, update.count, update.trained, Divisor(update.count)}, update, context);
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
  constexpr int kShortestPatchSplit = 256;  // pixels: see patch/weight_gradient.cu
  std::size_t size = 0;
  for (const PackedLayer& layer : layout.layers()) {
    const int shortest = layer.kind == LayerKind::kConv ? kShortestPatchSplit : kShortestSplit;
    size = std::max(size, rows * layer.out.pixels() / shortest * layer.parameter_count());
  }
  return std::min(size, std::size_t{64} * 577 * sm_count);
}

// Where a launch's blocks lie in the GEMM: x counts tiles down, y tiles across, and z splits.
struct TileGrid {
  int first_column;
  int split_depth;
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
