// v1.openmp's forward pass, which is also its predictor. Each thread takes its own rows of a batch.
#pragma once

#include <omp.h>

#include <array>
#include <optional>

#include "v1_cpu_sequential/parallel/batched_layers.hpp"

namespace nnladder::v1 {

struct Range {
  int first;
  int end;

  int size() const { return end - first; }
};

inline Range share_of(std::int64_t count, int worker, int workers) {
  return {static_cast<int>(count * worker / workers), static_cast<int>(count * (worker + 1) / workers)};
}

template <class T>
class OpenMpForward final : public Predictor {
 public:
  OpenMpForward(const PredictorSpec& spec, Layout layout, int rows, Simd simd)
      : Predictor(spec),
        simd_(simd),
        rows_(rows),
        layout_(std::move(layout)),
        first_dense_(static_cast<int>(std::ranges::find(spec.model.layers, LayerKind::kDense, &Layer::kind) -
                                      spec.model.layers.begin())),
        layers_(spec.threads > 0 ? spec.threads : std::min(useful_workers(rows), omp_get_max_threads()),
                BatchedLayers<T>(simd, layout_)) {
    values_.emplace_back(static_cast<std::size_t>(rows) * layout_.input().size());
    for (const PackedLayer& layer : layout_.layers())
      values_.emplace_back(static_cast<std::size_t>(rows) * layer.out.size());
  }

  std::string device() const override {
    constexpr std::array kNames = {"portable SIMD", "AVX2", "AVX-512"};
    return "CPU, " + std::to_string(workers()) + (workers() == 1 ? " thread, " : " threads, ") +
           kNames.at(static_cast<std::size_t>(simd_));
  }

  const Layout& layout() const { return layout_; }
  int workers() const { return static_cast<int>(layers_.size()); }
  BatchedLayers<T>& layers(int worker) { return layers_[worker]; }
  // The layers before it take one image at a time, which stays in the cache.
  int first_dense() const { return first_dense_; }

  // Row `row` of what enters layer l.
  std::ptrdiff_t offset(std::size_t l, int row) const {
    return static_cast<std::ptrdiff_t>(row) * (l == 0 ? layout_.input() : layout_.layers()[l - 1].out).size();
  }
  T* value(std::size_t l, int row) { return values_[l].data() + offset(l, row); }

  void gather(const Samples& samples, const Batch& batch, Range rows) {
    if (!batch.augmenter.is_on())
      return gather(samples, batch, rows, {0, samples.features}, value(0, rows.first));
    for (int row = rows.first; row < rows.end; ++row) {
      std::ranges::transform(layout_.input_sources(), value(0, row),
                             [&, view = batch.view(row), sample = batch.sample(row)](int index) {
                               return view.feature<T>(samples, sample, index);
                             });
    }
  }

  // Through these layers. With a dropout key it trains, and batch norm must not be among them.
  void forward(Range layers, int worker, Range rows, std::optional<std::uint32_t> dropout_key) {
    BatchedLayers<T>& own = layers_[worker];
    const auto through = [&](int first, int end, int row, int count) {
      for (int l = first; l < end; ++l) {
        const Layer& layer = spec().model.layers[l];
        const PackedLayer& packed = layout_.layers()[l];
        T* y = value(l + 1, row);
        own.forward(packed, parameters.data(), value(l, row), y, count);
        if (layer.kind == LayerKind::kDropout && dropout_key)
          own.drop(DropoutMask(layer.dropout, l), *dropout_key, packed.out, row, count, y);
        if (layer.kind == LayerKind::kResidual)
          own.add_rows(value(layer.skip, row), 1, count * packed.out.size(), y);
      }
    };
    const int first_dense = std::clamp(first_dense_, layers.first, layers.end);
    for (int row = rows.first; row < rows.end; ++row) through(layers.first, first_dense, row, 1);
    through(first_dense, layers.end, rows.first, rows.size());
  }

  // x[row][input], for these rows and these of the first layer's inputs.
  void gather(const Samples samples, const Batch& batch, Range rows, Range inputs, T* x) const {
    const std::int32_t* sources = layout_.input_sources().data() + inputs.first;
    const bool in_order = layout_.input().pixels() == 1 || layout_.input().channels == 1;
    const int count = inputs.size();
    constexpr int kAhead = 8;  // rows that are on their way from memory
    std::array<int, kAhead> upcoming{};
    const auto request = [&](int row) {
      if (row >= rows.end) return;
      upcoming[row % kAhead] = batch.sample(row);
      prefetch(samples, upcoming[row % kAhead], in_order ? inputs : Range{0, samples.features});
    };
    for (int i = 0; i < kAhead; ++i) request(rows.first + i);
    for (int row = rows.first; row < rows.end; ++row, x += count) {
      const int sample = upcoming[row % kAhead];
      request(row + kAhead);
      vectorized(simd_, [=](auto) {
        if (in_order) return read_run(samples, sample, inputs, x);
        for (int i = 0; i < count; ++i) x[i] = samples.feature<T>(sample, sources[i]);
      });
    }
  }

  Aligned<T> parameters;  // packed

 private:
  // With fewer than eight rows of dense layers, a thread spends longer fetching the weights than using them.
  int useful_workers(int rows) const { return ceil_div(rows, spec().model.has(LayerKind::kConv) ? 1 : 8); }

  // Samples::feature, with its choices outside the loops, which then compile to SIMD.
  static void read_run(const Samples& samples, int sample, Range inputs, T* x) {
    const std::size_t first = static_cast<std::size_t>(sample) * samples.features + inputs.first;
    const int count = inputs.size();
    if (samples.bytes != nullptr) {
      const std::uint8_t* bytes = samples.bytes + first;
      const auto scale = static_cast<T>(samples.byte_scale.scale);
      const auto offset = static_cast<T>(samples.byte_scale.offset);
#pragma omp simd
      for (int i = 0; i < count; ++i) x[i] = static_cast<T>(bytes[i]) * scale + offset;
    } else if (samples.means != nullptr) {
      const float* floats = samples.floats + first;
      const double* means = samples.means + inputs.first;
      const double* deviations = samples.deviations + inputs.first;
#pragma omp simd
      for (int i = 0; i < count; ++i) x[i] = standardized(floats[i], means[i], deviations[i]);
    } else {
      std::copy_n(samples.floats + first, count, x);
    }
  }

  // A shuffled sample is a cache miss, and so is its label. Unless it is inlined, GCC drops the call as
  // having no effect.
  [[gnu::always_inline]] static void prefetch(const Samples& samples, int sample, Range inputs) {
    const std::size_t first = static_cast<std::size_t>(sample) * samples.features;
    if (samples.bytes != nullptr) {
      for (int i = inputs.first; i < inputs.end; i += 64) __builtin_prefetch(samples.bytes + first + i);
    } else {
      for (int i = inputs.first; i < inputs.end; i += 16) __builtin_prefetch(samples.floats + first + i);
    }
    if (samples.labels != nullptr) __builtin_prefetch(samples.labels + sample);
  }

  void run(const Samples& samples, int count, const LogitSink& sink) override {
    for (int first = 0; first < count; first += rows_) {
      const Batch batch{Shuffle(), first, std::min(rows_, count - first)};
      const int used = std::min(workers(), useful_workers(batch.rows));
      const auto end = static_cast<int>(layout_.layers().size());
#pragma omp parallel for num_threads(workers()) schedule(static) if (used > 1)
      for (int w = 0; w < used; ++w) {
        gather(samples, batch, share_of(batch.rows, w, used));
        forward({0, end}, w, share_of(batch.rows, w, used), std::nullopt);
      }
      logits_.assign(value(end, 0), value(end, batch.rows));
      sink(first, logits_);
    }
  }

  Simd simd_;
  int rows_;
  Layout layout_;
  int first_dense_;
  std::vector<BatchedLayers<T>> layers_;  // one for each thread
  std::vector<Aligned<T>> values_;        // values_[l] enters layer l
  std::vector<double> logits_;
};

}  // namespace nnladder::v1
