// Both gradients of a convolution that has a 2 x 2 max pool behind it. The pool passes a gradient to one
// pixel in four, and ReLU stops many of those. So instead of multiplying zeros, this visits what is left:
//
//   dw[output][tap] += gradient * x[pixel + tap]     for each output, over a mask of its windows
//   dx[pixel + tap] += gradient * w[output][tap]     for each pixel, over a mask of its outputs
//
// Either way, the left side stays in registers, one for each tap, and the right side in the L1 cache. For
// that, the input's channels are taken 16 at a time, as a slice.
#pragma once

#include <bit>
#include <cstring>

#include "v1_cpu_sequential/parallel/activations.hpp"
#include "v1_cpu_sequential/parallel/kernels/microkernels.hpp"

namespace nnladder::v1 {

template <class S>
class PooledGradients {
 public:
  using T = Real<S>;

  struct Task {
    int pictures;
    S* x;
    Matrix<S> dy;  // behind the pool
    const S* argmax;
    Panels<S> transposed;
    Panels<T> dw;  // [output][depth], added to
    S* dx;         // may be null
  };

  // AMX is quicker at multiplying zeros than this is at skipping them.
  static bool pays(const PackedLayer& layer, bool passes_back, Simd simd) {
    const bool is_first = layer.kernel == 1 && layer.padding == 0 && !passes_back &&
                          (layer.depth <= 2 * kLanes || layer.depth == 5 * kLanes);
    return (is_first || layer.kernel == 3 || layer.kernel == 5) &&
           microkernel_for<S>(simd).needs != Simd::kAmx;
  }

  // `corners` are the filter's places in x, four for each window of the most pictures that a task may have.
  PooledGradients(Simd simd, const PackedLayer& layer, const Geometry& in, OffsetSpan corners,
                  OffsetSpan row_of_tap)
      : simd_(simd),
        lines_(layer.kernel),
        across_(lines_ == 1 ? layer.depth / kLanes : lines_),
        in_(lines_ == 1 ? Geometry{{in.extent.height, in.extent.width * across_, kLanes, kLanes}} : in),
        outputs_(layer.out.channels),
        row_of_tap_(row_of_tap),
        line_(in_.line() / in_.extent.pitch * kLanes),
        in_picture_(line_ / kLanes * (in_.extent.height + 2 * in_.border)),
        corners_(corners.size()),
        slice_((corners.back() / in_.step() + 1) * in_picture_ * kLanes),
        gradients_(corners.size() / 4 * layer.out.pitch),
        taken_(gradients_.size()),
        windows_of_output_(ceil_div<std::size_t>(corners.size() / 4, kBand) * layer.out.pitch),
        outputs_of_pixel_(corners.size() * ceil_div(outputs_, kBand)) {
    std::ranges::transform(corners, corners_.begin(), [&](std::ptrdiff_t at) {
      return (at / in_.step() * in_picture_ + at % in_.step() / in_.extent.pitch) * kLanes;
    });
  }

  void run(const Task& task) {
    windows_ = task.dy.row_count();
    vectorized<S>(simd_, [&](auto) { make_masks(task); });
    for (int chunk = 0; chunk < in_.extent.pitch / kLanes; ++chunk) {
      for_each_pixel(task.pictures, chunk,
                     [x = task.x](T* own, std::ptrdiff_t at) { store(own, load(x + at)); });

      for_each_piece(
          [&]<int kLines, int kAcross>(int line) { weight_gradient<kLines, kAcross>(task, chunk, line); });
      if (task.dx == nullptr) continue;
      std::memset(slice_.data(), 0, task.pictures * in_picture_ * sizeof(Lanes<T>));
      for_each_piece([&]<int kLines, int kAcross>(int line) {
        if constexpr (kAcross >= 3) input_gradient<kLines, kAcross>(task, chunk, line);
      });
      for_each_pixel(task.pictures, chunk,
                     [dx = task.dx](T* own, std::ptrdiff_t at) { store(dx + at, load(own)); });
    }
  }

 private:
  // A mask covers that many windows or outputs, whose x or w then fit the L1 cache.
  using Mask = std::uint64_t;
  static constexpr int kBand = 64;

  int width_of(int chunk) const { return std::min(kLanes, in_.extent.channels - chunk * kLanes); }

  // In gradients_ and taken_.
  std::ptrdiff_t place_of(int window, int output) const {
    return (std::ptrdiff_t{output / kLanes} * windows_ + window) * kLanes + output % kLanes;
  }

  void make_masks(const Task task) {
    std::memset(windows_of_output_.data(), 0, windows_of_output_.size() * sizeof(Mask));
    if (task.dx != nullptr) std::memset(outputs_of_pixel_.data(), 0, outputs_of_pixel_.size() * sizeof(Mask));
    const int right = corners_[1] - corners_[0];
    const int down = corners_[2] - corners_[0];
    for (int chunk = 0, first = 0; chunk < task.dy.chunk_count(); ++chunk, first += kLanes) {
      for (int window = 0; window < windows_; ++window) {
        const Lanes<T> gradient = load(task.dy.at(window, chunk));
        const Lanes<T> argmax = load(task.argmax + (task.dy.at(window, chunk) - task.dy.data));
        store(&gradients_[place_of(window, first)], gradient);
        each_lane(
            [&, corner = corners_[4 * window], taken = &taken_[place_of(window, first)],
             bit = Mask{1} << window % kBand,
             masks = &windows_of_output_[window / kBand * task.dy.chunk_count() * kLanes + first]](int i) {
              const auto place = static_cast<int>(argmax[i]);
              taken[i] = corner + ((place & 1) != 0 ? right : 0) + (place > 1 ? down : 0);
              masks[i] |= gradient[i] != 0 ? bit : 0;
            });
        if (task.dx != nullptr)
          add_outputs(gradient, argmax, first % kBand,
                      &outputs_of_pixel_[4 * (first / kBand * windows_ + window)]);
      }
    }
  }

  // To the masks of a window's four pixels, from bit `first` on.
  static void add_outputs(const Lanes<T>& gradient, const Lanes<T>& argmax, int first, Mask* masks) {
    std::uint32_t upper = 0;  // 16 bits for the left pixel, and 16 for the right
    std::uint32_t lower = 0;
#pragma omp simd reduction(| : upper, lower)
    for (int i = 0; i < kLanes; ++i) {
      const auto place = static_cast<int>(argmax[i]);
      const std::uint32_t bit = static_cast<std::uint32_t>(gradient[i] != 0) << (i + (place & 1) * kLanes);
      upper |= place > 1 ? 0 : bit;
      lower |= place > 1 ? bit : 0;
    }
    masks[0] |= Mask{upper & 0xffffU} << first;
    masks[1] |= Mask{upper >> kLanes} << first;
    masks[2] |= Mask{lower & 0xffffU} << first;
    masks[3] |= Mask{lower >> kLanes} << first;
  }

  // Calls visit(place in the slice, offset in the input) for each pixel, with the border's.
  template <class Visit>
  void for_each_pixel(int pictures, int chunk, const Visit& visit) {
    vectorized<S>(simd_, [=, own = slice_.data(), step = in_.step(), pitch = in_.extent.pitch,
                          count = in_picture_](auto) {
      for (int picture = 0; picture < pictures; ++picture) {
        for (std::ptrdiff_t i = 0; i < count; ++i)
          visit(own + (picture * count + i) * kLanes, picture * step + i * pitch + chunk * kLanes);
      }
    });
  }

  // Calls visit<lines, taps in each>(first line) for as many of the filter's lines as the registers hold.
  template <class Visit>
  void for_each_piece(const Visit& visit) const {
    if (across_ == 1) visit.template operator()<1, 1>(0);
    if (across_ == 2) visit.template operator()<1, 2>(0);
    if (across_ == 3) visit.template operator()<3, 3>(0);
    for (int line = 0; line < lines_ && across_ == 5; ++line) visit.template operator()<1, 5>(line);
  }

  template <int kLines, int kAcross>
  void weight_gradient(const Task& task, int chunk, int first_line) const {
    constexpr int kTaps = kLines * kAcross;
    const int chunks = in_.extent.pitch / kLanes;
    const Panels<T> dw{task.dw.at(0, first_line * kAcross * chunks + chunk),
                       task.dw.step * chunks};  // by tap
    vectorized<S>(simd_, [=, this, line = line_, x = &slice_[first_line * line_]](auto bytes) {
      using Vector = typename VectorOf<T, bytes>::Type;
      for (int first = 0; first < windows_; first += kBand) {
        for (int output = 0; output < outputs_; ++output) {
          const Mask windows = windows_of_output_[first / kBand * round_up(outputs_, kLanes) + output];
          const T* gradients = &gradients_[place_of(first, output)];
          const int* taken = &taken_[place_of(first, output)];
          for (int lane = 0; lane < width_of(chunk) && windows != 0; lane += bytes / sizeof(T)) {
            Vector sums[kTaps] = {};
            for (Mask mask = windows; mask != 0; mask &= mask - 1) {
              const std::size_t at = std::countr_zero(mask) * kLanes;
              const T* corner = x + lane + taken[at];
#pragma GCC unroll 9
              for (int t = 0; t < kTaps; ++t)
                sums[t] += gradients[at] * *reinterpret_cast<const Vector*>(corner + t / kAcross * line +
                                                                            t % kAcross * kLanes);
            }
#pragma GCC unroll 9
            for (int t = 0; t < kTaps; ++t) *reinterpret_cast<Vector*>(dw.at(output, t) + lane) += sums[t];
          }
        }
      }
    });
  }

  template <int kLines, int kAcross>
  void input_gradient(const Task& task, int chunk, int first_line) {
    constexpr int kTaps = kLines * kAcross;
    vectorized<S>(simd_, [=, this, line = line_, windows = windows_, dx = &slice_[first_line * line_],
                          panel = task.transposed.at(0, chunk)](auto bytes) {
      using Vector = typename VectorOf<T, bytes>::Type;
      for (int lane = 0; lane < width_of(chunk); lane += bytes / sizeof(T)) {
        for (int first = 0; first < outputs_; first += kBand) {
          alignas(64) Vector w[kBand][kTaps];
          for (int output = first; output < std::min(outputs_, first + kBand); ++output) {
            for (int t = 0; t < kTaps; ++t) {
              const Lanes<T> row = panel_row(panel, row_of_tap_[first_line * kAcross + t] + output);
              w[output - first][t] = *reinterpret_cast<const Vector*>(row.at + lane);
            }
          }
          const Mask* masks = &outputs_of_pixel_[first / kBand * 4 * windows];
          const T* gradients = &gradients_[place_of(0, first)];
          const int* corners = corners_.data();
          for (int pixel = 0; pixel < 4 * windows; ++pixel) {
            if (masks[pixel] == 0) continue;
            Vector sums[kTaps] = {};
            for (Mask mask = masks[pixel]; mask != 0; mask &= mask - 1) {
              const std::size_t output = std::countr_zero(mask);
              const T gradient =
                  gradients[(output / kLanes * windows + pixel / 4) * kLanes + output % kLanes];
#pragma GCC unroll 9
              for (int t = 0; t < kTaps; ++t) sums[t] += gradient * w[output][t];
            }
            T* corner = dx + lane + corners[pixel];
#pragma GCC unroll 9
            for (int t = 0; t < kTaps; ++t)
              *reinterpret_cast<Vector*>(corner + t / kAcross * line + t % kAcross * kLanes) += sums[t];
          }
        }
      }
    });
  }

  Simd simd_;
  // The filter's taps. A first layer that is 1 x 1 has its chunks side by side instead, as if they were
  // pixels.
  int lines_;
  int across_;
  Geometry in_;
  int outputs_;
  OffsetSpan row_of_tap_;
  std::ptrdiff_t line_;        // in the slice
  std::ptrdiff_t in_picture_;  // pixels, with the border's
  std::vector<int> corners_;   // in the slice
  Aligned<T> slice_;           // of x, and then of dx
  int windows_ = 0;

  Aligned<T> gradients_;
  Aligned<int> taken_;               // the corner of each one's pixel
  Aligned<Mask> windows_of_output_;  // [band of windows][output]
  Aligned<Mask> outputs_of_pixel_;   // [band of outputs][pixel]
};

}  // namespace nnladder::v1
