// One of operands.cuh's matrices, as TMA brings it in boxes of 64 x 64 values. In its im2col mode TMA follows
// a convolution's pixels from row to row and from picture to picture by itself, however small they are.
#pragma once

#include <optional>

#include "common/cuda/ptx/tma.cuh"
#include "v4_fused_streams/gemm/operands.cuh"
#include "v4_fused_streams/gemm/tensor_map.hpp"

namespace nnladder::v4 {

constexpr int kBox = 64;

class TmaOperand {
 public:
  // Each is unset if TMA cannot bring that matrix. A box must lie within one tap.
  template <class T>
  static std::optional<TmaOperand> of(const Matrix<T>& matrix) {
    return TmaOperand(Kind::kPlain, boxes_of(matrix.data, matrix.rows, matrix.columns));
  }

  template <class T>
  static std::optional<TmaOperand> of(const FilterByTap<T>& filter) {
    if (filter.outputs.value() % kBox != 0) return std::nullopt;
    TmaOperand operand(Kind::kByTap, boxes_of(filter.data, filter.outputs.value(), filter.depth));
    operand.channels_ = filter.outputs;
    operand.tap_columns_ = filter.columns;
    return operand;
  }

  template <class T>
  static std::optional<TmaOperand> of(const Im2col<T>& matrix) {
    if (matrix.stride != 1 || matrix.window_bits != 0) return std::nullopt;
    return of_pictures(Kind::kIm2col, matrix, matrix.origin);
  }

  template <class T>
  static std::optional<TmaOperand> of(const ReverseIm2col<T>& matrix) {
    if (matrix.spacing.value() != 1) return std::nullopt;
    return of_pictures(Kind::kReverseIm2col, matrix, matrix.origin - (matrix.kernel.value() - 1));
  }

  __device__ void prefetch() const { cuda::tma_prefetch(map_); }

  __device__ bool is_plain() const { return kind_ == Kind::kPlain; }

  template <bool kKnownToBePlain>
  __device__ void fetch(void* box, int row, int column, cuda::Barrier& barrier) const {
    if (kKnownToBePlain || is_plain()) return cuda::tma_load(box, map_, {column, row}, barrier);
    if (kind_ == Kind::kByTap) {
      const auto [tap, output] = channels_.divide(row);
      return cuda::tma_load(box, map_, {tap * tap_columns_ + column, output}, barrier);
    }
    const int last_tap = kernel_.value() * kernel_.value() - 1;
    const auto [tap, channel] = channels_.divide(column);
    const auto [ky, kx] = kernel_.divide(kind_ == Kind::kIm2col ? min(tap, last_tap) : last_tap - tap);
    const auto [sample, y, x] = grid_.locate(row);
    cuda::tma_load_im2col(box, map_, {channel, x + origin_, y + origin_, sample}, kx, ky, barrier);
  }

 private:
  enum class Kind : std::uint8_t { kPlain, kByTap, kIm2col, kReverseIm2col };

  TmaOperand(Kind kind, const CUtensorMap& map) : map_(map), kind_(kind) {}

  static CUtensorMap boxes_of(const void* values, int rows, int columns) {
    return tensor_map(values, {{columns, 1, kBox}, {rows, columns, kBox}});
  }

  template <class T>
  static std::optional<TmaOperand> of_pictures(Kind kind, const Im2col<T>& matrix, int origin) {
    const int height = matrix.grid.height.value();
    const int width = matrix.grid.width.value();
    const std::optional<CUtensorMap> map =
        im2col_map(matrix.data, {matrix.image, matrix.rows / (height * width), origin, height, width}, kBox);
    if (!map) return std::nullopt;
    TmaOperand operand(kind, *map);
    operand.grid_ = matrix.grid;
    operand.channels_ = matrix.pitch;
    operand.kernel_ = matrix.kernel;
    operand.origin_ = origin;
    return operand;
  }

  CUtensorMap map_;
  Kind kind_;
  PixelGrid grid_{1, 1};
  Divisor channels_{1};  // of one tap
  Divisor kernel_{1};
  int origin_ = 0;
  int tap_columns_ = 0;
};

}  // namespace nnladder::v4
