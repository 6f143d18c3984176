// A convolution's input gradient is a convolution too: of the output's gradient, with the transposed weights.
// With a stride, it is one for each phase of the input's pixels, over the taps that those meet.
#pragma once

#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

template <class S>
class ConvInputGradient {
 public:
  // How far the input's pixels reach beyond the output's edges.
  static int border_for(const PackedLayer& layer) {
    const auto beyond = [&](int in, int out) { return (in - 1 + layer.padding) / layer.stride - (out - 1); };
    return std::max({0, (layer.kernel - 1 - layer.padding) / layer.stride,
                     beyond(layer.in.height, layer.out.height), beyond(layer.in.width, layer.out.width)});
  }

  ConvInputGradient(const PackedLayer& layer, const Geometry& dy, const Geometry& dx, int pictures)
      : phases_(layer.stride * layer.stride),
        channels_(dx.chunks(1, 1)),
        widths_(widths_of(layer.kernel * layer.kernel, layer.out.channels)),
        most_pictures_(pictures) {
    const int stride = layer.stride;
    for (const int tap : taps_by_phase(layer)) {
      const int ky = tap / layer.kernel;
      const int kx = tap % layer.kernel;
      const Offsets chunks =
          dy.chunks(1, 1, dy.offset(0, -(ky / stride), -(kx / stride)) - dy.offset(0, 0, 0));
      Offsets& taps = phases_[phase_of(layer, ky, kx)].taps;
      taps.insert(taps.end(), chunks.begin(), chunks.end());
    }
    for (int i = 0; i < pictures * layer.in.pixels(); ++i) {
      const int picture = i / layer.in.pixels();
      const int y = i / layer.in.width % layer.in.height;
      const int x = i % layer.in.width;
      Phase& phase = phases_[phase_of(layer, y + layer.padding, x + layer.padding)];
      phase.sources.push_back(dy.offset(picture, (y + layer.padding) / stride, (x + layer.padding) / stride));
      phase.targets.push_back(dx.offset(picture, y, x));
    }
  }

  void run(Gemm<S>& gemm, int pictures, S* dy, Panels<S> transposed, S* dx) const {
    for (const Phase& phase : phases_) {
      const std::size_t rows = phase.sources.size() / most_pictures_ * pictures;
      gemm.multiply({dy, std::span(phase.sources).first(rows), phase.taps, widths_}, transposed,
                    {{dx, phase.targets, channels_}});
      transposed = transposed.from(static_cast<int>(phase.taps.size()) * kLanes, 0);
    }
  }

 private:
  struct Phase {
    Offsets taps;
    Offsets sources;  // in dy, for each of its pixels
    Offsets targets;  // in dx
  };

  std::vector<Phase> phases_;
  Offsets channels_;
  Offsets widths_;  // of the chunks of any phase's taps
  int most_pictures_;
};

}  // namespace nnladder::v1
