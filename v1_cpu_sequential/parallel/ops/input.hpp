// From the data set to the first op's input.
#pragma once

#include "v1_cpu_sequential/parallel/features.hpp"
#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

// Calls visit(row, sample). A shuffled sample is a cache miss, and so is its label, so those features of the
// next few are asked for ahead.
template <class Visit>
void for_each_sample(const Step& step, Range rows, Range features, const Visit& visit) {
  constexpr int kAhead = 8;
  const Samples& samples = step.samples;
  if (samples.rules != nullptr) features = {0, samples.stored_width};
  for (int row = rows.first - kAhead; row < rows.end; ++row) {
    if (row >= rows.first) visit(row, step.order[row]);
    if (row + kAhead >= rows.end) continue;
    const int sample = step.order[row + kAhead];
    const std::size_t first = samples.offset_of(sample);
    if (samples.bytes != nullptr) {
      for (int i = features.first; i < features.end; i += 64) __builtin_prefetch(samples.bytes + first + i);
    } else {
      for (int i = features.first; i < features.end; i += 16) __builtin_prefetch(samples.floats + first + i);
    }
    if (samples.labels != nullptr) __builtin_prefetch(samples.labels + sample);
  }
}

// A picture of a few channels would be mostly padding. So if a convolution reads it, it is stored as that
// one's im2col matrix, and the convolution becomes 1 x 1.
template <class S>
class Input final : public Op<S> {
 public:
  explicit Input(const Setup<S>& setup)
      : Op<S>(setup), first_(setup.weights.layout().model().layers.front()) {
    const Geometry& out = setup.y.geometry;
    const Shape& in = first_.in;
    has_im2col_ = setup.weights.layout().has_im2col();
    picture_ = has_im2col_ ? Geometry{{in.height, in.width, in.channels, in.channels}, first_.padding} : out;
    if (!setup.weights.layout().has_windows()) return;
    places_ = offsets_of(in.size(), [&](int i) {
      const int pixel = i % (in.height * in.width);
      const int channel = i / (in.height * in.width);
      if (picture_.extent.pixels() == 1) return picture_.offset(0, 0, 0) + pixel * in.channels + channel;
      return picture_.offset(0, pixel / in.width, pixel % in.width) + channel;
    });
    scratch_.resize(setup.workers.size(),
                    {Aligned<S>(round_up(in.size(), kLanes)), Aligned<S>(has_im2col_ ? picture_.step() : 0)});
  }

  void forward(const Part& part) override {
    const Step& step = part.step;
    for_each_sample(step, {part.first, part.first + part.rows}, {0, step.samples.features},
                    [&](int row, int sample) {
                      S* y = this->y.values.of(part) + (row - part.first) * this->y.geometry.step();
                      if (places_.empty()) return read(step, row, sample, y);
                      Scratch& own = scratch_[part.worker];
                      read(step, row, sample, own.features.data());
                      S* picture = has_im2col_ ? own.picture.data() : y;
                      for (std::size_t i = 0; i < places_.size(); ++i) picture[places_[i]] = own.features[i];
                      if (has_im2col_) im2col(picture, y);
                    });
  }

 private:
  struct Scratch {
    Aligned<S> features;  // in PyTorch's order
    Aligned<S> picture;
  };

  void read(const Step& step, int row, int sample, S* to) const {
    const Samples& samples = step.samples;
    if (!step.batch.augmenter.is_on())
      return read_features(this->weights.simd(), samples, sample, {0, samples.features}, to);
    this->with_simd([&, view = step.batch.view(row)](auto) {
      fill_lanes(to, samples.features,
                 [&](int i) { return view.template feature<Real<S>>(samples, sample, i); });
    });
  }

  // Each copy overshoots by up to 15 values, which the next one overwrites.
  void im2col(const S* picture, S* to) const {
    this->with_simd([=, out = this->y.geometry.extent, line = picture_.line(), kernel = first_.kernel,
                     stride = first_.stride, channels = first_.in.channels](auto) {
      const int length = kernel * channels;
      for (int y = 0; y < out.height; ++y) {
        for (int x = 0; x < out.width; ++x) {
          const S* from = picture + (y * line + x * channels) * stride;
          S* run = to + std::ptrdiff_t{y * out.width + x} * out.pitch;
          for (int ky = 0; ky < kernel; ++ky, from += line, run += length) {
            for (int i = 0; i < length; i += kLanes) copy_lanes(from + i, run + i);
          }
          copy_lanes(kZeros<S>, run);
        }
      }
    });
  }

  const Layer& first_;
  bool has_im2col_;
  Geometry picture_;
  Offsets places_;  // of each feature in the picture; empty if they are in order
  std::vector<Scratch> scratch_;
};

}  // namespace nnladder::v1
