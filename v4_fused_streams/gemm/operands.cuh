// The matrices that a GEMM reads. A convolution's are implicit: no memory holds them in that shape.
//
// An operand turns (row, column) into the address of a 16-byte chunk, or null where it is zero. It does so
// in two steps, row() and column(), so that a kernel can hoist whichever stays the same in its loop.
#pragma once

#include "v4_fused_streams/gemm/divisor.cuh"
#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

// A row-major matrix.
template <class T>
struct Matrix {
  using Value = T;
  using Row = int;  // offsets; negative beyond the edge
  using Column = int;
  static constexpr bool kOverlaps = false;  // whether different rows share memory

  const T* data;
  int rows;
  int columns;

  __device__ Row row(int r) const { return r < rows ? r * columns : -1; }
  __device__ Column column(int c) const { return c < columns ? c : -1; }
  __device__ const T* find(Row r, Column c) const { return (r | c) >= 0 ? data + (r + c) : nullptr; }
};

// Row: an output pixel. Column: (ky, kx, channel). Value: the input under that tap of the filter.
template <class T>
struct Im2col {
  struct Place {
    int offset;
    int y;
    int x;
  };
  using Value = T;
  using Row = Place;
  using Column = Place;
  static constexpr bool kOverlaps = true;
  static constexpr int kOutside = -(1 << 29);

  const T* data;
  int rows;
  int columns;
  Extent image;
  PixelGrid grid;
  Divisor pitch;
  Divisor kernel;
  int stride;
  int origin;  // where the first tap of pixel 0 lies
  // 1 numbers the pixels pool window by pool window, four rows each, so that an epilogue can pool them.
  int window_bits;
  bool feeds_pool = false;  // so that an odd last row or column has no gradient

  Im2col(const T* values, const Extent& from, const Extent& to, const PackedLayer& layer, int samples,
         bool by_window)
      : data(values),
        rows(samples * to.pixels() * (by_window ? 4 : 1)),
        columns(layer.kernel * layer.kernel * from.pitch),
        image(from),
        grid(to.height, to.width),
        pitch(from.pitch),
        kernel(layer.kernel),
        stride(layer.stride),
        origin(-layer.padding),
        window_bits(by_window ? 1 : 0) {}

  // The output pixel of a row.
  __device__ PixelGrid::Pixel pixel_of(int r) const {
    const auto [sample, window_y, window_x] = grid.locate(r >> (2 * window_bits));
    return {sample, (window_y << window_bits) + (r >> 1 & window_bits),
            (window_x << window_bits) + (r & window_bits)};
  }

  __device__ Row row(int r) const {
    const auto [sample, out_y, out_x] = pixel_of(r);
    const int y = out_y * stride + origin;
    const int x = out_x * stride + origin;
    return {((sample * image.height + y) * image.width + x) * image.pitch, r < rows ? y : kOutside, x};
  }
  __device__ Column column(int c) const {
    const auto [tap, channel] = pitch.divide(c);
    const auto [ky, kx] = kernel.divide(tap);
    return {(ky * image.width + kx) * image.pitch + channel, c < columns ? ky : kOutside, kx};
  }
  __device__ bool contains(int y, int x) const {  // a negative number is a huge unsigned one
    return static_cast<unsigned>(y) < static_cast<unsigned>(image.height) &&
           static_cast<unsigned>(x) < static_cast<unsigned>(image.width);
  }
  __device__ const T* find(const Row& r, const Column& c) const {
    return contains(r.y + c.y, r.x + c.x) ? data + (r.offset + c.offset) : nullptr;
  }
};

// Row: an input pixel. Column: (ky, kx, output channel). Value: the gradient of the output that this pixel
// reached through that tap, which lies at (pixel + padding - tap) / stride if that is a whole number.
template <class T>
struct ReverseIm2col : Im2col<T> {
  using Place = typename Im2col<T>::Place;
  Divisor spacing;

  ReverseIm2col(const T* gradient, const PackedLayer& layer, int samples)
      : Im2col<T>(gradient, layer.out, layer.in, layer, samples, false), spacing(layer.stride) {
    this->stride = 1;
    this->origin = layer.padding;
  }

  __device__ Place column(int c) const {
    const auto [tap, channel] = this->pitch.divide(c);
    const auto [ky, kx] = this->kernel.divide(tap);
    return {channel - (ky * this->image.width + kx) * this->image.pitch,
            c < this->columns ? -ky : this->kOutside, -kx};
  }
  __device__ const T* find(const Place& r, const Place& c) const {
    if (spacing.value() == 1) return Im2col<T>::find(r, c);
    const int y = r.y + c.y;
    const int x = r.x + c.x;
    if ((y | x) < 0) return nullptr;
    const auto [out_y, off_y] = spacing.divide(y);
    const auto [out_x, off_x] = spacing.divide(x);
    if ((off_y | off_x) != 0 || !this->contains(out_y, out_x)) return nullptr;
    return this->data +
           (r.offset + c.offset + ((out_y - y) * this->image.width + out_x - x) * this->image.pitch);
  }
};

// Row: (ky, kx, output channel), to match ReverseIm2col' columns. Column: an input channel.
template <class T>
struct FilterByTap : Matrix<T> {
  Divisor outputs;
  int depth;

  FilterByTap(const T* weights, const PackedLayer& layer)
      : Matrix<T>{weights, layer.kernel * layer.kernel * layer.out.pitch, layer.in.pitch},
        outputs(layer.out.pitch),
        depth(layer.depth) {}

  __device__ int row(int r) const {
    const auto [tap, output] = outputs.divide(r);
    return r < this->rows ? output * depth + tap * this->columns : -1;
  }
};

// c[m][n] = sum over k of a(m, k) * b(n, k). The three GEMMs of training differ in which way their
// operands lie in memory: with k along a row ("along"), or with k counting the rows ("across").
enum class Pass : std::uint8_t {
  kForward,   // y = x * w^T:   both along
  kBackward,  // dx = dy * w:   a along, b across
  kGradient,  // dw = dy^T * x: both across; the sums of a over k are the bias gradient
};

template <Pass kWhich, class OperandA, class OperandB>
struct Gemm {
  using A = OperandA;
  using B = OperandB;
  using Value = typename A::Value;
  static constexpr Pass kPass = kWhich;
  static constexpr bool kAAlong = kPass != Pass::kGradient;
  static constexpr bool kBAlong = kPass == Pass::kForward;
  static constexpr bool kConvolution = A::kOverlaps || B::kOverlaps;

  A a;
  B b;

  NNL_HOST_DEVICE int m() const { return kAAlong ? a.rows : a.columns; }
  NNL_HOST_DEVICE int n() const { return kBAlong ? b.rows : b.columns; }
  NNL_HOST_DEVICE int k() const { return kAAlong ? a.columns : a.rows; }
};

template <Pass kPass, class T>
using PlainGemm = Gemm<kPass, Matrix<T>, Matrix<T>>;
template <class T>
using ConvForward = Gemm<Pass::kForward, Im2col<T>, Matrix<T>>;
template <class T>
using ConvBackward = Gemm<Pass::kBackward, ReverseIm2col<T>, FilterByTap<T>>;
template <class T>
using ConvGradient = Gemm<Pass::kGradient, Matrix<T>, Im2col<T>>;

}  // namespace nnladder::v4
