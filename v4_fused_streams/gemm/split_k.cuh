// A weight gradient is often a small matrix with a very long sum: 24 x 32 over 147,456 pixels for the cnn
// preset's first layer. Tiles alone would keep one block busy, so the sum is cut into slices as well.
#pragma once

#include <algorithm>

#include "common/cuda/ptx.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

constexpr int kShortestSlice = 512;
constexpr int kBlocksPerMultiprocessor = 2;

// Adds partials[slice][count] over the slices and applies the update. threadIdx.x owns four parameters;
// threadIdx.y shares out their slices.
template <class T>
__global__ void finish_update_kernel(const float* partials, int slices, Update<T> update) {
  __shared__ Quad shares[cuda::kBlock];
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) * 4;
  const bool leads = i < update.count && threadIdx.y == 0;
  cuda::await_previous_kernel();
  typename Update<T>::Fetched fetched{};
  if (leads) fetched = update.fetch(0, i);

  Quad sum[1] = {};
  if (i < update.count) {
#pragma unroll 8
    for (int slice = threadIdx.y; slice < slices; slice += blockDim.y) {
      sum[0] += load<4>(partials + (slice * update.count + i));
    }
  }
  shares[threadIdx.y * blockDim.x + threadIdx.x] = sum[0];
  __syncthreads();  // every share is written
  if (!leads) return;
  for (unsigned y = 1; y < blockDim.y; ++y) sum[0] += shares[y * blockDim.x + threadIdx.x];
  update.store(0, i, fetched, sum);
}

template <class T>
void finish_update(const float* partials, int slices, const Update<T>& update, const Lane& lane) {
  const int sharers = std::min<int>(32, std::bit_ceil<unsigned>(ceil_div(slices, 8)));
  const int quads = cuda::kBlock / sharers;
  cuda::launch({"finish_update", update.bytes() + 1.0 * slices * update.count * sizeof(float)},
               finish_update_kernel<T>, lane.launch(ceil_div(update.count / 4, quads), dim3(quads, sharers)),
               partials, slices, update);
}

template <class Tile, class Product>
int tiles_of(const Product& product) {
  return ceil_div(product.m(), Tile::kM) * ceil_div(product.n(), Tile::kN);
}

template <class Tile, class Product>
int slices_for(const Product& product, int multiprocessors) {
  const int tiles = tiles_of<Tile>(product);
  if (Product::kPass != Pass::kGradient || 2 * tiles > multiprocessors) return 1;
  return std::max(1,
                  std::min(kBlocksPerMultiprocessor * multiprocessors / tiles, product.k() / kShortestSlice));
}

// Whether this tile is mostly used, and makes enough blocks to occupy most of the card.
template <class Tile, class Product>
bool suits(const Product& product, int multiprocessors) {
  return 2 * product.m() > Tile::kM && 2 * product.n() > Tile::kN &&
         10 * tiles_of<Tile>(product) * slices_for<Tile>(product, multiprocessors) >= 7 * multiprocessors;
}

// Launches kernel(product, epilogue, slice depth) with a block for each tile and slice.
template <class Tile, class Product, class Epilogue>
void launch_tiles(const Work& work, void (*kernel)(Product, Epilogue, int), std::size_t shared_bytes,
                  const Product& product, const Epilogue& epilogue, int multiprocessors, const Lane& lane) {
  dim3 grid(ceil_div(product.m(), Tile::kM), ceil_div(product.n(), Tile::kN));
  if constexpr (Product::kPass == Pass::kGradient) {
    const int wanted =
        std::min<int>(slices_for<Tile>(product, multiprocessors), lane.partials_size / epilogue.count);
    if (wanted > 1) {
      const int slice_depth = round_up(ceil_div(product.k(), wanted), Tile::kDepth);
      grid.z = ceil_div(product.k(), slice_depth);
      Epilogue store_parts = epilogue;
      store_parts.partials = lane.partials;
      cuda::launch(work, kernel, lane.launch(grid, Tile::kThreads, shared_bytes), product, store_parts,
                   slice_depth);
      return finish_update(lane.partials, static_cast<int>(grid.z), epilogue, lane);
    }
  }
  cuda::launch(work, kernel, lane.launch(grid, Tile::kThreads, shared_bytes), product, epilogue, product.k());
}

}  // namespace nnladder::v4
