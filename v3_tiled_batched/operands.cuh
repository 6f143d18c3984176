// With a batch, all of a layer's work is three GEMMs, c[m][n] = sum over k of a(m, k) * b(n, k):
//
//   forward          y  = x * w^T    m: pixel    n: output   k: input
//   input gradient   dx = dy * w     m: pixel    n: input    k: output
//   weight gradient  dw = dy^T * x   m: output   n: input    k: pixel
//
// A dense layer has one pixel a sample. In a convolution, an "input" is a tap of the filter and a channel,
// and x is the im2col matrix, which no memory holds: an implicit GEMM. The operands here say where element
// (i, k) lies, or null if it is zero, so each stage writes one GEMM kernel and has every layer.
#pragma once

#include <cstdint>

#include "common/cuda/launch.cuh"
#include "common/model/layout.hpp"

namespace nnladder::v3 {

// Row-major.
template <class T>
struct Matrix {
  static constexpr bool kAlongK = true;  // neighbouring k are neighbours in memory

  const T* data;
  int rows;
  int columns;

  __device__ const T* find(int row, int column) const {
    return row < rows && column < columns ? data + (row * columns + column) : nullptr;
  }
};

template <class Operand>
struct Transposed {
  static constexpr bool kAlongK = !Operand::kAlongK;

  Operand operand;

  __device__ auto find(int i, int k) const { return operand.find(k, i); }
};

// A pixel of a batch of images, and a tap and channel of a filter.
struct Term {
  int sample;
  int y;
  int x;
  int ky;
  int kx;
  int channel;

  __device__ Term(int pixel, const Extent& image, int index, int kernel, int pitch)
      : sample(pixel / image.pixels()),
        y(pixel / image.width % image.height),
        x(pixel % image.width),
        ky(index / pitch / kernel),
        kx(index / pitch % kernel),
        channel(index % pitch) {}
};

template <class T>
__device__ const T* find_in(const T* images, const Extent& image, int sample, int y, int x, int channel) {
  if (y < 0 || y >= image.height || x < 0 || x >= image.width) return nullptr;
  return images + (((sample * image.height + y) * image.width + x) * image.pitch + channel);
}

// Row: an output pixel. Column: (ky, kx, input channel).
template <class T>
struct Im2col {
  static constexpr bool kAlongK = true;

  const T* x;
  PackedLayer layer;
  int samples;

  __device__ const T* find(int row, int column) const {
    const Term t(row, layer.out, column, layer.kernel, layer.in.pitch);
    if (t.sample >= samples || t.ky >= layer.kernel) return nullptr;
    return find_in(x, layer.in, t.sample, t.y * layer.stride - layer.padding + t.ky,
                   t.x * layer.stride - layer.padding + t.kx, t.channel);
  }
};

// Row: an input pixel. Column: (ky, kx, output channel). Value: dy of the output reached through that tap.
template <class T>
struct ReverseIm2col {
  static constexpr bool kAlongK = true;

  const T* dy;
  PackedLayer layer;
  int samples;

  __device__ const T* find(int row, int column) const {
    const Term t(row, layer.in, column, layer.kernel, layer.out.pitch);
    const int top = t.y + layer.padding - t.ky;
    const int left = t.x + layer.padding - t.kx;
    if (t.sample >= samples || t.ky >= layer.kernel || top % layer.stride != 0 || left % layer.stride != 0) {
      return nullptr;
    }
    return find_in(dy, layer.out, t.sample, top / layer.stride, left / layer.stride, t.channel);
  }
};

// Row: an input channel. Column: (ky, kx, output channel), so neighbouring k are a whole filter apart.
template <class T>
struct FilterByInput {
  static constexpr bool kAlongK = false;

  const T* w;
  PackedLayer layer;

  __device__ const T* find(int row, int column) const {
    const int tap = column / layer.out.pitch;
    if (row >= layer.in.pitch || tap >= layer.kernel * layer.kernel) return nullptr;
    return w + (column % layer.out.pitch * layer.depth + tap * layer.in.pitch + row);
  }
};

template <class T>
__device__ T value_or_zero(const T* address) {
  return address != nullptr ? *address : 0;
}

// A convolution's weight gradient is a few hundred sums of a hundred thousand terms each. To have threads
// enough, k is shared out among blocks (split-K, by blockIdx.z), and the update kernel adds up their parts.
constexpr int kSplitMultiple = 32;  // no kernel's K-tile straddles two splits

// Every kernel's block covers at least this many columns. Where a launch has only some of them, the last tile
// may reach into the next launch's, which then writes the same values again.
constexpr int kNarrowestTile = 32;

template <class T>
struct Result {
  T* c;  // [splits][m][n], `split_size` apart
  int m;
  int n;
  int k;
  int splits = 1;
  std::size_t split_size = 0;
  int first_column = 0;  // of those that this launch computes
  int end_column = 0;

  int columns() const { return end_column - first_column; }
  __device__ int split_depth() const { return round_up(ceil_div(k, splits), kSplitMultiple); }
  __device__ int first_k() const { return min(static_cast<int>(blockIdx.z) * split_depth(), k); }
  __device__ int end_k() const { return min(first_k() + split_depth(), k); }
  __device__ T* at(int row, int column) const { return c + blockIdx.z * split_size + (row * n + column); }
};

}  // namespace nnladder::v3
