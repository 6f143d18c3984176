// A tile is 16 x 16 values in the layout of mma.sync's registers, and keeps that layout in memory: 16 bytes
// for each lane. One load then makes it an operand, with no trip through shared memory.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/order.hpp"
#include "v4_fused_streams/tiles/fragments.cuh"

namespace nnladder::v4::grid {

using Tile = cuda::Pack<Word, 4>;  // as FragmentA: upper left, lower left, upper right, lower right

__device__ inline Tile transposed(const Tile& tile) {
  return {cuda::movmatrix(tile[0]), cuda::movmatrix(tile[2]), cuda::movmatrix(tile[1]),
          cuda::movmatrix(tile[3])};
}

struct Place {
  int row;
  int column;
};

// A tile in FP32. A lane's value i belongs to word i / 2 of a Tile.
struct Sums {
  static constexpr int kValues = 8;
  Accumulator sides[2];

  __device__ static Place place_of(int i) {
    return {lane_g() + i / 2 % 2 * 8, i / 4 * 8 + 2 * lane_t() + i % 2};
  }
  __device__ float& operator[](int i) { return sides[i / 4].values[i % 4]; }
  __device__ float operator[](int i) const { return sides[i / 4].values[i % 4]; }

  // += a * b^T
  template <class Cores>
  __device__ void add_product(const Tile& a, const Tile& b) {
#pragma unroll
    for (int side = 0; side < 2; ++side) Cores::Mma::add(sides[side].values, a.values, b[side], b[2 + side]);
  }

  template <class T>
  __device__ Tile rounded() const {
    return {to_word<T>(sides[0].row(0)), to_word<T>(sides[0].row(1)), to_word<T>(sides[1].row(0)),
            to_word<T>(sides[1].row(1))};
  }

  // A tile of biases holds, in FP32, the four that meet a lane's values.
  __device__ Tile first_row() const {
    return cuda::same_bits<Tile>(Quad{(*this)[0], (*this)[1], (*this)[4], (*this)[5]});
  }
  __device__ void add_to_each_row(const Tile& biases) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) (*this)[i] += __uint_as_float(biases[i / 4 * 2 + i % 2]);
  }
};

// Sums in memory. The sides lie apart, so that a warp's 16-byte accesses meet no bank conflict.
struct StoredSums {
  Accumulator sides[2][cuda::kWarp];

  __device__ Sums load() const { return {{sides[0][cuda::lane_index()], sides[1][cuda::lane_index()]}}; }
  __device__ void store(const Sums& sums) {
    sides[0][cuda::lane_index()] = sums.sides[0];
    sides[1][cuda::lane_index()] = sums.sides[1];
  }
  __device__ float& at(Place place) {
    return sides[place.column / 8][lane_at(place)].values[place.row / 8 * 2 + place.column % 2];
  }
  __device__ static int lane_at(Place place) { return place.row % 8 * 4 + place.column % 8 / 2; }
};
static_assert(sizeof(StoredSums) == kSumsBytes);

}  // namespace nnladder::v4::grid
