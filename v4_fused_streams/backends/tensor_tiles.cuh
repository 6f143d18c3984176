// The tiles of tensor_gemm.cuh that there are.
#pragma once

#include "v4_fused_streams/gemm/tensor_gemm.cuh"

namespace nnladder::v4 {

// Large tiles read each operand the fewest times. Small ones spread a small GEMM over the whole card and have
// all of its k in flight at once. Tall and wide ones are for convolutions, which have very many pixels and
// few channels. All fit the 99 KB of shared memory that a block may have on Ada.
// clang-format off
template <class Cores>
struct TensorTiles {
  //                                 m    n  bytes stages warps
  using Tiny   = TensorTile<Cores,  16,  16, 512,  5,  1, 1, 8>;
  using Small  = TensorTile<Cores,  32,  32, 256,  4,  2, 1, 4>;
  using Medium = TensorTile<Cores,  64,  64, 128,  4,  2, 2, 2>;
  using Large  = TensorTile<Cores, 128, 128,  64,  4,  2, 4, 1>;
  using Tall32 = TensorTile<Cores, 128,  32,  64,  4,  4, 1, 1>;
  using Tall64 = TensorTile<Cores, 256,  64,  64,  3,  4, 2, 1>;
  using Wide64 = TensorTile<Cores,  64, 128, 128,  3,  1, 4, 2>;
  using Band32 = TensorTile<Cores, 256,  32,  64,  4,  4, 1, 1>;
  using Band64 = TensorTile<Cores, 256,  64,  64,  4,  4, 2, 1>;
};

// Turing's 64 KB do not hold 128 x 128 accumulators, and only a small tile leaves registers for a long pipeline.
template <>
struct TensorTiles<cuda::Turing> {
  using Tiny   = TensorTile<cuda::Turing,  16,  16, 512,  5,  1, 1, 8>;
  using Small  = TensorTile<cuda::Turing,  32,  32, 256,  3,  2, 1, 4>;
  using Medium = TensorTile<cuda::Turing,  64,  64, 128,  2,  2, 2, 2>;
  using Large  = TensorTile<cuda::Turing, 128,  64, 128,  2,  4, 2, 1>;
  using Tall32 = TensorTile<cuda::Turing, 128,  32,  64,  2,  4, 1, 1>;
  using Tall64 = Large;
  using Wide64 = TensorTile<cuda::Turing,  64, 128, 128,  2,  2, 4, 1>;
  using Band32 = Tall32;
  using Band64 = TensorTile<cuda::Turing, 128,  64,  64,  2,  2, 2, 1>;
};
// clang-format on

}  // namespace nnladder::v4
