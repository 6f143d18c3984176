// The master weights, the optimizer's moments, and the copies that the GEMMs read. A layer's weights are a
// matrix [depth][outputs], in panels. Whoever updates a piece of it also packs that piece, once a step.
#pragma once

#include <algorithm>
#include <numeric>

#include "common/model/layout.hpp"
#include "common/model/state.hpp"
#include "common/train/optimizer.hpp"
#include "v1_cpu_sequential/parallel/kernels/operands.hpp"

namespace nnladder::v1 {

constexpr LayoutOptions kLayout{
    .alignment = kLanes, .im2col = InputIm2col::kWhole, .panel = kLanes, .flattens_tightly = true};

// With a stride, an input pixel meets only the taps of one phase, which is a tap's place modulo the stride.
inline int phase_of(const PackedLayer& layer, int y, int x) {
  return y % layer.stride * layer.stride + x % layer.stride;
}

// The filter's taps in the order of the transposed weights, which is by phase.
inline std::vector<int> taps_by_phase(const PackedLayer& layer) {
  std::vector<int> taps(layer.kernel * layer.kernel);
  std::iota(taps.begin(), taps.end(), 0);
  std::ranges::stable_sort(taps, {},
                           [&](int tap) { return phase_of(layer, tap / layer.kernel, tap % layer.kernel); });
  return taps;
}

template <class S>
class Weights {
 public:
  using T = Real<S>;

  // Without a recipe, they serve only prediction.
  Weights(const Model& model, int rows, Simd simd, const Recipe* recipe)
      : layout_(model, rows, kLayout),
        simd_(simd),
        rule_(recipe != nullptr ? *recipe : Recipe()),
        master_(layout_.parameter_count()),
        first_(recipe != nullptr && rule_.moments >= 1 ? master_.size() : 0),
        second_(recipe != nullptr && rule_.moments >= 2 ? master_.size() : 0),
        gradients_(rule_.is_muon ? master_.size() : 0) {
    for (const PackedLayer& layer : layout_.layers()) {
      const bool passes_back = recipe != nullptr && copies_.size() > model.first_trained_layer();
      Copies& copies = copies_.emplace_back();
      if (layer.depth == 0) continue;
      if (kIsBf16<S>) copies.rounded.resize(layer.out.pitch / kLanes * padded_step(layer.depth));
      if (!passes_back) continue;
      const std::vector<int> taps = taps_by_phase(layer);
      copies.channels = layer.depth / static_cast<int>(taps.size());
      copies.transposed_step = padded_step(static_cast<std::ptrdiff_t>(taps.size()) * layer.out.pitch);
      copies.transposed.resize(copies.channels / kLanes * copies.transposed_step);
      copies.row_of_tap.resize(taps.size());
      for (std::size_t i = 0; i < taps.size(); ++i) copies.row_of_tap[taps[i]] = i * layer.out.pitch;
    }
  }

  const Layout& layout() const { return layout_; }
  Simd simd() const { return simd_; }
  const UpdateRule<T>& rule() const { return rule_; }
  T* master(std::size_t offset) { return &master_[offset]; }
  // For Muon, under which `update` only keeps the gradients.
  T* velocities() { return first_.data(); }
  T* gradients() { return gradients_.data(); }

  // [depth][outputs]
  Panels<S> forward(std::size_t l) {
    const PackedLayer& layer = layout_.layers()[l];
    if constexpr (kIsBf16<S>) {
      return {copies_[l].rounded.data(), padded_step(layer.depth)};
    } else {
      return master_panels(layer);
    }
  }
  // [tap][output][input channel], with a tap from row_of_tap() on. A dense layer has one tap.
  Panels<S> transposed(std::size_t l) { return {copies_[l].transposed.data(), copies_[l].transposed_step}; }
  OffsetSpan row_of_tap(std::size_t l) const { return copies_[l].row_of_tap; }

  void load(const std::vector<double>& parameters, const std::vector<double>& first = {},
            const std::vector<double>& second = {}) {
    layout_.pack(parameters, std::span(master_));
    if (!first_.empty()) layout_.pack(first, std::span(first_));
    if (!second_.empty()) layout_.pack(second, std::span(second_));
    pack_all(0, 1);
  }

  // One worker's share of the copies.
  void pack_all(int worker, int workers) {
    for (std::size_t l = 0; l < copies_.size(); ++l) {
      const PackedLayer& layer = layout_.layers()[l];
      for (int panel = worker; panel < layer.out.pitch / kLanes; panel += workers)
        pack(l, panel, 0, layer.depth);
    }
  }

  State state() const { return {layout_.unpack(master_), layout_.unpack(first_), layout_.unpack(second_)}; }

  // `count` parameters, from that offset on.
  void update(const StepRates<T> rates, const T* gradient, std::size_t offset, int count) {
    if (rule_.is_muon) return void(std::copy_n(gradient, count, &gradients_[offset]));
    T* w = &master_[offset];
    T* m = first_.empty() ? w : &first_[offset];  // a moment that is absent is never touched
    T* v = second_.empty() ? w : &second_[offset];
    const auto loop = [=, rule = rule_]<int kMoments>(std::integral_constant<int, kMoments>) {
#pragma omp simd
      for (int i = 0; i < count; ++i) rule.template apply<kMoments>(rates, gradient[i], w[i], m[i], v[i]);
    };
    vectorized<S>(simd_, [loop, moments = rule_.moments](auto) {
      if (moments == 0) loop(std::integral_constant<int, 0>{});
      if (moments == 1) loop(std::integral_constant<int, 1>{});
      if (moments == 2) loop(std::integral_constant<int, 2>{});
    });
  }

  // `rows` rows of one of layer l's panels. Both ends are multiples of 16.
  void update_panel(const StepRates<T>& rates, const T* gradient, std::size_t l, int panel, int first,
                    int rows) {
    update(rates, gradient, master_panels(layout_.layers()[l]).at(first, panel) - master_.data(),
           rows * kLanes);
    if (!rule_.is_muon) pack(l, panel, first, rows);
  }

 private:
  struct Copies {
    Aligned<S> rounded;     // only BF16 needs it
    Aligned<S> transposed;  // only an input gradient does
    std::ptrdiff_t transposed_step = 0;
    int channels = 0;
    Offsets row_of_tap;
  };

  static std::ptrdiff_t padded_step(std::ptrdiff_t rows) {
    return (rows + (kIsBf16<S> ? kLanes : 1)) * kLanes;
  }
  Panels<T> master_panels(const PackedLayer& layer) {
    return {&master_[layer.weights], std::ptrdiff_t{layer.depth} * kLanes};
  }

  static void pack_square(const T* square, S* to) {
    for (int i = 0; i < kSquare; i += 2 * kLanes) {
      alignas(64) S rows[2][kLanes];
      store(rows[0], v1::load(square + i));
      store(rows[1], v1::load(square + i + kLanes));
      pack_rows(rows[0], rows[1], to + i);
    }
  }

  void pack(std::size_t l, int panel, int first, int rows) {
    const Copies& copies = copies_[l];
    if (copies.rounded.empty() && copies.transposed.empty()) return;
    vectorized<S>(simd_, [=, &copies, from = master_panels(layout_.layers()[l]), rounded = forward(l),
                          turned = transposed(l)](auto) {
      for (int k = first; k < first + rows; k += kLanes) {
        if constexpr (kIsBf16<S>) pack_square(from.at(k, panel), rounded.at(k, panel));
        if (copies.transposed.empty()) continue;
        alignas(64) T square[kSquare];
        transpose(from.at(k, panel), square);
        pack_square(square, turned.at(copies.row_of_tap[k / copies.channels] + panel * kLanes,
                                      k % copies.channels / kLanes));
      }
    });
  }

  Layout layout_;
  Simd simd_;
  UpdateRule<T> rule_;
  Aligned<T> master_;
  Aligned<T> first_;
  Aligned<T> second_;
  Aligned<T> gradients_;
  std::vector<Copies> copies_;  // by layer
};

}  // namespace nnladder::v1
