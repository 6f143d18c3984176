// The layers of v1.openmp, for several samples on one thread. Activations are channels-last and weights
// are [depth][outputs], so that every inner loop runs along contiguous channels and vectorizes.
#pragma once

#include <algorithm>
#include <vector>

#include "common/model/batch_norm.hpp"
#include "common/model/layout.hpp"
#include "common/train/dropout.hpp"
#include "v1_cpu_sequential/parallel/gemm.hpp"
#include "v1_cpu_sequential/parallel/simd.hpp"

namespace nnladder::v1 {

template <class T>
class BatchedLayers {
 public:
  BatchedLayers(Simd simd, const Layout& layout) : simd_(simd) {
    for (const PackedLayer& layer : layout.layers()) {
      if (layer.kind == LayerKind::kPool)
        unclaimed_.resize(std::max<std::size_t>(unclaimed_.size(), layer.out.size()));
      if (layer.kind != LayerKind::kConv) continue;
      const std::size_t size = static_cast<std::size_t>(layer.out.pixels()) * layer.depth + kRun;
      columns_.resize(std::max(columns_.size(), size));
      padded_.resize(std::max(padded_.size(), padded_size(layer) + kRun));
      turned_.resize(layer.biases());
    }
  }

  // As for inference. Dropout then changes nothing, and a residual's sum is left to the caller.
  void forward(const PackedLayer& layer, const T* parameters, const T* x, T* y, int rows) {
    const T* w = parameters + layer.weights;
    if (layer.kind == LayerKind::kDense) return affine(layer, w, x, y, rows);
    for (int row = 0; row < rows; ++row, x += layer.in.size(), y += layer.out.size()) {
      if (layer.kind == LayerKind::kConv) {
        im2col(layer, x);
        affine(layer, w, columns_.data(), y, layer.out.pixels());
      } else if (layer.kind == LayerKind::kSoftmax) {
        softmax(x, y, layer.out.size());
      } else if (layer.kind == LayerKind::kBatchNorm) {
        normalize(layer, w, x, y);
      } else if (layer.kind == LayerKind::kGelu) {
        std::transform(x, x + layer.out.size(), y, gelu<T>);
      } else {
        vectorized(simd_, [&](auto) {
          if (layer.kind == LayerKind::kPool) return pool(layer, x, y);
          if (layer.kind == LayerKind::kAveragePool) return average(layer, x, y);
          with_activation(layer, [&](auto f) {
            for (int i = 0, size = layer.out.size(); i < size; ++i) y[i] = activate(f, x[i]);
          });
        });
      }
    }
  }

  // Transposes the filters once a step, so that the GEMM need not do it once an image.
  void prepare_backward(const Layout& layout, const T* parameters) {
    for (const PackedLayer& layer : layout.layers()) {
      for (int k = 0; k < layer.depth && layer.kind == LayerKind::kConv; ++k) {
        for (int o = 0; o < layer.out.pitch; ++o) {
          turned_[layer.weights + o * layer.depth + k] = parameters[layer.weights + k * layer.out.pitch + o];
        }
      }
    }
  }

  // The input gradient. Batch norm's is SharedNorm's, and dropout's mask is left to the caller.
  void backward(const PackedLayer& layer, const T* parameters, const T* x, const T* y, const T* dy, T* dx,
                int rows) {
    const int outputs = layer.out.pitch;
    const T* w = parameters + layer.weights;
    if (layer.kind == LayerKind::kDense) {
      return multiply<T>(simd_, {Matrix::rows_of(dy, outputs), Matrix::rows_of(w, outputs).transposed(), dx,
                                 rows, layer.depth, outputs, false});
    }
    const int in = layer.in.size();
    const int out = layer.out.size();
    for (int row = 0; row < rows; ++row, x += in, dx += in, y += out, dy += out) {
      if (layer.kind == LayerKind::kConv) {
        multiply<T>(simd_,
                    {Matrix::rows_of(dy, outputs), Matrix::rows_of(&turned_[layer.weights], layer.depth),
                     columns_.data(), layer.out.pixels(), layer.depth, outputs, false});
        col2im(layer, dx);
      } else if (layer.kind == LayerKind::kSoftmax) {
        softmax_backward(y, dy, dx, out);
      } else if (layer.kind == LayerKind::kGelu) {
        for (int i = 0; i < out; ++i) dx[i] = dy[i] * gelu_derivative(x[i]);
      } else {
        vectorized(simd_, [&](auto) {
          if (layer.kind == LayerKind::kPool) return unpool(layer, x, y, dy, dx);
          if (layer.kind == LayerKind::kAveragePool) return spread(layer, dy, dx);
          with_activation(layer, [&](auto f) {
            for (int i = 0; i < out; ++i) dx[i] = dy[i] * derivative(f, y[i]);
          });
        });
      }
    }
  }

  // Adds these samples' share to a convolution's gradient: its weights, then its biases.
  void add_conv_gradient(const PackedLayer& layer, const T* x, const T* dy, T* gradient, int rows) {
    for (int row = 0; row < rows; ++row, x += layer.in.size(), dy += layer.out.size()) {
      im2col(layer, x);
      multiply<T>(simd_, {Matrix::rows_of(columns_.data(), layer.depth).transposed(),
                          Matrix::rows_of(dy, layer.out.pitch), gradient, layer.depth, layer.out.pitch,
                          layer.out.pixels(), true});
      add_rows(dy, layer.out.pixels(), layer.out.pitch, gradient + layer.weight_count());
    }
  }

  // Dropout's mask and gain, on `rows` rows of values or of their gradients, from `first_row` of the batch
  // on.
  void drop(const DropoutMask& mask, std::uint32_t step_key, const Extent& extent, int first_row, int rows,
            T* values) const {
    vectorized(simd_, [=](auto) {
      const int pixels = extent.pixels();
      for (int i = 0; i < rows * pixels; ++i) {
        const int first = (first_row + i / pixels) * extent.size() + i % pixels;
#pragma omp simd
        for (int c = 0; c < extent.pitch; ++c)
          values[i * extent.pitch + c] *= mask.factor<T>(step_key, first + c * pixels);
      }
    });
  }

  void add_rows(const T* matrix, int rows, int width, T* sums) const {
    vectorized(simd_, [=](auto) {
      for (const T* row = matrix; row < matrix + static_cast<std::ptrdiff_t>(rows) * width; row += width) {
#pragma omp simd
        for (int i = 0; i < width; ++i) sums[i] += row[i];
      }
    });
  }

 private:
  using Matrix = Strided<T>;
  static constexpr int kRun = 8;  // values that im2col copies at once; its buffers have this much slack

  using Run = typename VectorOf<T, kRun * sizeof(T)>::Type;

  static int padded_row(const PackedLayer& layer) {
    return (layer.in.width + 2 * layer.padding) * layer.in.pitch;
  }
  static std::size_t padded_size(const PackedLayer& layer) {
    return static_cast<std::size_t>(layer.in.height + 2 * layer.padding) * padded_row(layer);
  }

  // ReLU as a compile-time constant, so that its loop has no branch and vectorizes.
  template <class Loop>
  static void with_activation(const PackedLayer& layer, const Loop& loop) {
    if (layer.activation == Activation::kRelu)
      return loop(std::integral_constant<Activation, Activation::kRelu>{});
    loop(layer.activation);
  }

  // y[rows][outputs] = x[rows][depth] * w + biases
  void affine(const PackedLayer& layer, const T* w, const T* x, T* y, int rows) const {
    const int outputs = layer.out.pitch;

    multiply<T>(simd_, {Matrix::rows_of(x, layer.depth), Matrix::rows_of(w, outputs), y, rows, outputs,
                        layer.depth, false, w + layer.weight_count()});
  }

  // Calls visit(run in padded_, run in columns_, length) for each filter row at each output pixel.
  template <class Visit>
  void for_each_run(const PackedLayer& layer, const Visit& visit) {
    const int length = layer.kernel * layer.in.pitch;
    const std::ptrdiff_t line = padded_row(layer);
    vectorized(simd_, [=, this](auto) {
      T* patch = columns_.data();
      for (int y = 0; y < layer.out.height; ++y) {
        T* corner = padded_.data() + y * layer.stride * line;
        for (int x = 0; x < layer.out.width; ++x, corner += layer.stride * layer.in.pitch) {
          for (int ky = 0; ky < layer.kernel; ++ky, patch += length) visit(corner + ky * line, patch, length);
        }
      }
    });
  }

  T* padded_line(const PackedLayer& layer, std::ptrdiff_t y) {
    return padded_.data() + (y + layer.padding) * padded_row(layer) + layer.padding * layer.in.pitch;
  }

  // columns_[output pixel][depth] from one image.
  void im2col(const PackedLayer& layer, const T* image) {
    const int width = layer.in.width * layer.in.pitch;
    if (layer.padding > 0) std::fill_n(padded_.begin(), padded_size(layer), T{0});
    for (int y = 0; y < layer.in.height; ++y) std::copy_n(image + y * width, width, padded_line(layer, y));
    for_each_run(layer, [](const T* source, T* patch, int length) {
      // Overshoots by up to kRun - 1 values, which the next run overwrites.
      for (int i = 0; i < length; i += kRun)
        *reinterpret_cast<Run*>(patch + i) = *reinterpret_cast<const Run*>(source + i);
    });
  }

  // The transpose of im2col: each pixel sums its appearances in columns_.
  void col2im(const PackedLayer& layer, T* image) {
    const int width = layer.in.width * layer.in.pitch;
    std::fill_n(padded_.begin(), padded_size(layer), T{0});
    for_each_run(layer, [](T* sums, const T* patch, int length) {
#pragma omp simd
      for (int i = 0; i < length; ++i) sums[i] += patch[i];
    });
    for (int y = 0; y < layer.in.height; ++y) std::copy_n(padded_line(layer, y), width, image + y * width);
  }

  // Calls visit(input offset, output offset) for each pixel of each window, in reading order.
  template <class Visit>
  static void for_each_window_pixel(const PackedLayer layer, const Visit& visit) {
    const int height = layer.window_height();
    const int width = layer.window_width();
    for (int y = 0; y < layer.out.height; ++y) {
      for (int ky = 0; ky < height; ++ky) {
        for (int kx = 0; kx < width; ++kx) {
          for (int x = 0; x < layer.out.width; ++x) {
            const int pixel = (y * height + ky) * layer.in.width + x * width + kx;
            visit(pixel * layer.in.pitch, (y * layer.out.width + x) * layer.in.pitch);
          }
        }
      }
    }
  }

  static void pool(const PackedLayer& layer, const T* x, T* y) {
    const int channels = layer.in.pitch;
    std::fill_n(y, layer.out.size(), -INFINITY);
    for_each_window_pixel(layer, [=](int in, int out) {
#pragma omp simd
      for (int c = 0; c < channels; ++c) y[out + c] = beats(x[in + c], y[out + c]) ? x[in + c] : y[out + c];
    });
  }

  // The first input that equals the maximum takes the gradient, and leaves zero for its equals.
  void unpool(const PackedLayer& layer, const T* x, const T* y, const T* dy, T* dx) {
    const int channels = layer.in.pitch;
    T* unclaimed = unclaimed_.data();
    std::copy_n(dy, layer.out.size(), unclaimed);
    if (layer.out.size() * layer.window_height() * layer.window_width() < layer.in.size())
      std::fill_n(dx, layer.in.size(), T{0});
    for_each_window_pixel(layer, [=](int in, int out) {
#pragma omp simd
      for (int c = 0; c < channels; ++c) {
        const T left = unclaimed[out + c];
        const T taken = x[in + c] == y[out + c] ? left : 0;
        dx[in + c] = taken;
        unclaimed[out + c] = left - taken;
      }
    });
  }

  static void average(const PackedLayer& layer, const T* x, T* y) {
    const T share = T{1} / (layer.window_height() * layer.window_width());
    std::fill_n(y, layer.out.size(), T{0});
    for_each_window_pixel(layer, [=, channels = layer.in.pitch](int in, int out) {
      for (int c = 0; c < channels; ++c) y[out + c] += share * x[in + c];
    });
  }

  static void spread(const PackedLayer& layer, const T* dy, T* dx) {
    const T share = T{1} / (layer.window_height() * layer.window_width());
    std::fill_n(dx, layer.in.size(), T{0});
    for_each_window_pixel(layer, [=, channels = layer.in.pitch](int in, int out) {
      for (int c = 0; c < channels; ++c) dx[in + c] = share * dy[out + c];
    });
  }

  // By the running statistics.
  static void normalize(const PackedLayer& layer, const T* norm, const T* x, T* y) {
    for (int c = 0; c < layer.in.pitch; ++c) {
      const auto [scale, shift] = Affine<T>::for_inference({norm, layer.in.pitch}, c);
      for (int i = c; i < layer.in.size(); i += layer.in.pitch) y[i] = scale * x[i] + shift;
    }
  }

  Simd simd_;
  std::vector<T> columns_;
  std::vector<T> padded_;  // one image with its border of zeros
  std::vector<T> turned_;  // the filters as [outputs][depth], at the offsets of the parameters
  std::vector<T> unclaimed_;
};

}  // namespace nnladder::v1
