// A pool that is not fused into a convolution.
#pragma once

#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

template <class S>
class Pool final : public Op<S> {
 public:
  using T = Real<S>;

  explicit Pool(const Setup<S>& setup) : Op<S>(setup) {
    const PackedLayer& layer = this->layer_;
    const Geometry& in = setup.x.geometry;
    const int height = layer.window_height();
    const int width = layer.window_width();
    corners_ = offsets_of(layer.out.pixels(), [&](int i) {
      return in.offset(0, i / layer.out.width * height, i % layer.out.width * width);
    });
    window_ = offsets_of(height * width,
                         [&](int i) { return i / width * in.line() + i % width * in.extent.pitch; });
    leaves_pixels_out_ = layer.out.pixels() * height * width < layer.in.pixels();
  }

  void forward(const Part& part) override {
    for_each_window(
        part, [x = this->x.values.of(part), y = this->y.values.of(part), window = OffsetSpan(window_),
               averages = averages(), share = share()](std::ptrdiff_t in, std::ptrdiff_t out) {
          Lanes<T> result;
          each_lane([&](int i) { result[i] = averages ? 0 : -INFINITY; });
          for (const std::ptrdiff_t offset : window) {
            const Lanes<T> values = load(x + in + offset);
            if (averages) {
              each_lane([&](int i) { result[i] += share * values[i]; });
            } else {
              each_lane([&](int i) { result[i] = beats(values[i], result[i]) ? values[i] : result[i]; });
            }
          }
          store(y + out, result);
        });
  }

  // The first input that equals the maximum takes the gradient, and leaves zero for its equals.
  void backward(const Part& part) override {
    S* dx = this->x.gradients.of(part);
    if (leaves_pixels_out_) std::fill_n(dx, part.rows * this->x.geometry.step(), S{});
    for_each_window(part, [dx, x = this->x.values.of(part), y = this->y.values.of(part),
                           dy = this->y.gradients.of(part), window = OffsetSpan(window_),
                           averages = averages(), share = share()](std::ptrdiff_t in, std::ptrdiff_t out) {
      const Lanes<T> largest = load(y + out);
      Lanes<T> left = load(dy + out);
      for (const std::ptrdiff_t offset : window) {
        Lanes<T> taken;
        if (averages) {
          each_lane([&](int i) { taken[i] = share * left[i]; });
        } else {
          const Lanes<T> values = load(x + in + offset);
          each_lane([&](int i) {
            taken[i] = values[i] == largest[i] ? left[i] : 0;
            left[i] -= taken[i];
          });
        }
        store(dx + in + offset, taken);
      }
    });
  }

 private:
  bool averages() const { return this->layer_.kind == LayerKind::kAveragePool; }
  T share() const { return T{1} / window_.size(); }

  // Calls visit(offset in x, offset in y).
  template <class Visit>
  void for_each_window(const Part& part, const Visit& visit) const {
    this->for_each_output(part, [visit, step = this->x.geometry.step(), corners = corners_.data(),
                                 place = this->y.places()](int row, int pixel, int channel) {
      visit(row * step + corners[pixel] + channel, place(row, pixel) + channel);
    });
  }

  Offsets corners_;  // of each window
  Offsets window_;   // its pixels, from there, in reading order
  bool leaves_pixels_out_;
};

}  // namespace nnladder::v1
