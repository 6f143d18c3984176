// v1.openmp
// Bottleneck: v1.sequential uses one lane of one core, and reads every weight again for each sample.
// Remedy:     a batch makes each layer a GEMM (gemm.cpp), and threads share the work.
// Benchmark:  epoch/mlp:128/v1.openmp
//
// A step has two phases and two barriers. First each thread takes its own rows of the batch forward and
// backward. Then each thread takes its own share of the weights: their gradient, and at once their update.
//
// So every weight crosses from the core that updated it to all the others, in every step. A first layer with
// many inputs is therefore split by inputs in the forward pass too (split-K), at the price of a third
// barrier: its weights then stay on their core, and only its partial outputs cross. That layer also skips
// the inputs that equal their usual value, if most do (sparse_gemm.hpp).
//
// Batch norm needs sums over all threads' rows. So it cuts the network into segments, with a barrier between
// them in each direction.
#include <optional>

#include "common/train/weighting.hpp"
#include "v1_cpu_sequential/parallel/openmp_forward.hpp"
#include "v1_cpu_sequential/parallel/shared_norm.hpp"
#include "v1_cpu_sequential/parallel/sparse/sparse_gemm.hpp"

namespace nnladder::v1 {
namespace {

constexpr LayoutOptions kLayout{.transpose_weights = true};

template <class T>
class OpenMpEngine final : public Engine {
 public:
  OpenMpEngine(const Job& job, Simd simd)
      : Engine(job),
        simd_(simd),
        forward_(job.predictor_spec(), Layout(job.model, job.batch_rows(), kLayout), job.batch_rows(), simd),
        first_trained_(static_cast<int>(job.model.first_trained_layer())),
        rule_(job.recipe),
        weighting_(job),
        value_gradients_(1) {
    if (job.model.layers.front().kind == LayerKind::kBatchNorm)
      value_gradients_[0].resize(static_cast<std::size_t>(job.batch_rows()) * layout_.input().size());
    std::size_t conv_end = 0;
    std::size_t widest = 0;
    for (const PackedLayer& layer : layout_.layers()) {
      value_gradients_.emplace_back(static_cast<std::size_t>(job.batch_rows()) * layer.out.size());
      if (layer.kind == LayerKind::kConv) conv_end = layer.weights + layer.parameter_count();
      if (layer.kind == LayerKind::kDense || layer.kind == LayerKind::kBatchNorm)
        widest = std::max<std::size_t>(widest, layer.out.pitch);
      const int next = ++segments_.back().end;
      if (layer.kind != LayerKind::kBatchNorm) continue;
      norms_.emplace_back(simd, layer, forward_.workers());
      --segments_.back().end;
      segments_.push_back({next, next});
    }
    workers_.resize(forward_.workers(), {Aligned<T>(conv_end), Aligned<T>(kGradientRows * widest),
                                         std::vector<float>(job.model.outputs())});
    plan_first_layer();
  }

  std::string device() const override { return forward_.device(); }
  Predictor& predictor() override { return forward_; }

  void load(const State& state) override {
    parameters_ = aligned(layout_.pack<T>(state.parameters));
    if (rule_.moments >= 1) first_ = aligned(layout_.pack<T>(state.first_moment));
    if (rule_.moments >= 2) second_ = aligned(layout_.pack<T>(state.second_moment));
  }

  State state() const override {
    const auto unpack = [&](const Aligned<T>& values) {
      return layout_.unpack(std::vector(values.begin(), values.end()));
    };
    return {unpack(parameters_), unpack(first_), unpack(second_)};
  }

  void train(const Span& span, std::span<Score> scores) override {
#pragma omp parallel num_threads(workers())
    {
      [[maybe_unused]] const FlushSubnormals flush;
      for (int step = 0; step < span.steps; ++step) {
        const Batch batch = job().batch(span, step);
        if (splits_inputs_) {
#pragma omp for schedule(static)
          for (int w = 0; w < workers(); ++w) multiply_own_inputs(w, span, step);
        }
        const auto on_own_rows = [&](const auto& work) {
#pragma omp for schedule(static)
          for (int w = 0; w < workers(); ++w)
            work(Part{w, batch, share_of(batch.rows, w, workers()), job().dropout_key(span, step)});
        };
        const std::size_t last = norms_.size();
        for (std::size_t s = 0; s < last; ++s)
          on_own_rows([&](const Part& part) { forward_segment(s, part); });
        on_own_rows([&](const Part& part) {
          forward_segment(last, part);
          score(part);
          backward_segment(last, part);
        });
        for (std::size_t s = last; s-- > 0;)
          on_own_rows([&](const Part& part) { backward_segment(s, part); });
        // The last of those loops ends in a barrier: all rows' gradients exist, and nobody still reads the
        // weights.
        // So does this one: all weights are new before the next step reads any.
#pragma omp for schedule(static)
        for (int w = 0; w < workers(); ++w) {
          update_share(w, batch.rows, job().template rates<T>(span, step));
          if (w == 0) scores[step] = total_score();
        }
      }
    }
  }

 private:
  static constexpr int kGradientRows = 96;  // of a dense layer's weights, updated while still in the cache
  static constexpr int kFewestInputsEach = 128;  // with fewer, adding up the partial outputs costs too much

  struct alignas(64) Worker {
    Aligned<T> conv_gradients;  // its rows' share, laid out like the parameters
    Aligned<T> dense_gradient;
    std::vector<float> target;
    Score score{};
    Aligned<T> inputs{};  // with splits_inputs_: its share of each row's
    Aligned<T> partial_outputs{};
    std::optional<SparseGemm<T>> sparse{};  // in place of `inputs`, if most equal their background
  };

  // A thread's part of a step.
  struct Part {
    int worker;
    const Batch& batch;
    Range rows;
    std::uint32_t dropout_key;
  };

  int workers() const { return static_cast<int>(workers_.size()); }

  // Row `row` of what enters layer l, and of the loss's gradient by it.
  T* value(std::size_t l, int row) { return forward_.value(l, row); }
  T* value_gradient(std::size_t l, int row) { return value_gradients_[l].data() + forward_.offset(l, row); }

  void plan_first_layer() {
    const PackedLayer& layer = layout_.layers().front();
    const int rows = job().batch_rows();
    if (layer.kind != LayerKind::kDense || layer.depth <= rows || layer.depth < kFewestInputsEach * workers())
      return;
    if (job().model.layers.front().opens > 0 || job().recipe.augmentation.is_on()) return;
    const Background<T> background = find_background<T>(*job().data);
    const bool is_sparse = SparseGemm<T>::pays(background.density, layer.out.pitch);
    splits_inputs_ = is_sparse || workers() > 1;
    for (int w = 0; w < workers() && splits_inputs_; ++w) {
      const Range share = share_of(layer.depth, w, workers());
      workers_[w].partial_outputs.resize(static_cast<std::size_t>(rows) * layer.out.pitch);
      if (is_sparse) {
        workers_[w].sparse.emplace(
            simd_, SparseBatch<T>(job().data->samples(), background, share.first, share.size(), rows), rows,
            layer.out.pitch);
      } else {
        workers_[w].inputs.resize(static_cast<std::size_t>(rows) * share.size());
      }
    }
  }

  void multiply_own_inputs(int w, const Span& span, int step) {
    const Batch batch = job().batch(span, step);
    Worker& worker = workers_[w];
    const PackedLayer& layer = layout_.layers().front();
    const Range share = share_of(layer.depth, w, workers());
    const int outputs = layer.out.pitch;
    const T* weights = &parameters_[layer.weights + static_cast<std::size_t>(share.first) * outputs];
    const T* biases = w == 0 ? &parameters_[layer.biases()] : nullptr;
    if (worker.sparse) {
      SparseBatch<T>& x = worker.sparse->batch();
      if (step == 0) x.expect(batch);
      x.compress(simd_);
      if (step + 1 < span.steps) x.expect(job().batch(span, step + 1));
      return worker.sparse->forward(weights, biases, worker.partial_outputs.data());
    }
    forward_.gather(job().data->samples(), batch, {0, batch.rows}, share, worker.inputs.data());
    multiply<T>(simd_, {Strided<T>::rows_of(worker.inputs.data(), share.size()),
                        Strided<T>::rows_of(weights, outputs), worker.partial_outputs.data(), batch.rows,
                        outputs, share.size(), false, biases});
  }

  void add_partial_outputs(int w, Range rows) {
    const std::ptrdiff_t first = forward_.offset(1, rows.first);
    const auto count = static_cast<int>(forward_.offset(1, rows.size()));
    std::copy_n(workers_[0].partial_outputs.data() + first, count, value(1, rows.first));
    for (int other = 1; other < workers(); ++other)
      forward_.layers(w).add_rows(workers_[other].partial_outputs.data() + first, 1, count,
                                  value(1, rows.first));
  }

  // With the batch norm before it, and the first half of the one behind it.
  void forward_segment(std::size_t s, const Part& part) {
    const auto [w, batch, rows, dropout_key] = part;
    Range layers = segments_[s];
    if (s > 0) {
      norms_[s - 1].forward(w, parameters_.data(), value(layers.first - 1, rows.first),
                            value(layers.first, rows.first));
    } else if (splits_inputs_) {
      add_partial_outputs(w, rows);
      layers.first = 1;
    } else {
      forward_.gather(job().data->samples(), batch, rows);
    }
    forward_.forward(layers, w, rows, dropout_key);
    if (s < norms_.size()) norms_[s].measure(w, value(layers.end, rows.first), rows.size());
  }

  // It also starts the backward pass, with the gradient by the logits.
  void score(const Part& part) {
    Worker& worker = workers_[part.worker];
    const Samples samples = job().data->samples();
    const std::size_t end = layout_.layers().size();
    const Loss loss = job().recipe.loss;
    const TargetWeights<T> weights = weighting_.of(part.batch);
    worker.score = {};
    for (int row = part.rows.first; row < part.rows.end; ++row) {
      const int sample = part.batch.sample(row);
      for (int i = 0; i < samples.outputs; ++i) worker.target[i] = samples.target(sample, i);
      worker.score += score_sample(loss, value(end, row), worker.target.data(), samples.outputs, weights);
      loss_gradient(loss, value(end, row), worker.target.data(), samples.outputs, part.batch.rows, weights,
                    value_gradient(end, row));
    }
    std::ranges::fill(worker.conv_gradients, 0);
    forward_.layers(part.worker).prepare_backward(layout_, parameters_.data());
  }

  void backward_segment(std::size_t s, const Part& part) {
    const auto [first, end] = segments_[s];
    const Range rows = part.rows;
    if (s < norms_.size()) {
      norms_[s].backward(part.worker, parameters_.data(), value(end, rows.first),
                         value_gradient(end + 1, rows.first), value_gradient(end, rows.first));
      add_skipped_gradients(end, part, rows);
    }
    const int first_dense = std::clamp(forward_.first_dense(), first, end);
    backward({first_dense, end}, part, rows);
    for (int row = rows.first; row < rows.end; ++row) backward({first, first_dense}, part, {row, row + 1});
    if (s > 0)
      norms_[s - 1].add_gradients(part.worker, value(first - 1, rows.first),
                                  value_gradient(first, rows.first));
  }

  // Without batch norm, gradients among the convolutions are not needed again, so each image reuses the first
  // one's memory.
  T* gradient_of(int l, const Part& part, int row) {
    return value_gradient(l, l < forward_.first_dense() && norms_.empty() ? part.rows.first : row);
  }

  void backward(Range layers, const Part& part, Range rows) {
    BatchedLayers<T>& own = forward_.layers(part.worker);
    for (int l = layers.end; l-- > std::max(layers.first, first_trained_);) {
      const PackedLayer& layer = layout_.layers()[l];
      const T* x = value(l, rows.first);
      const T* dy = gradient_of(l + 1, part, rows.first);
      if (layer.kind == LayerKind::kConv)
        own.add_conv_gradient(layer, x, dy, &workers_[part.worker].conv_gradients[layer.weights],
                              rows.size());
      if (l == first_trained_) return;
      T* dx = gradient_of(l, part, rows.first);
      own.backward(layer, parameters_.data(), x, value(l + 1, rows.first), dy, dx, rows.size());
      if (layer.kind == LayerKind::kDropout) {
        own.drop(DropoutMask(job().model.layers[l].dropout, l), part.dropout_key, layer.in, rows.first,
                 rows.size(), dx);
      }
      add_skipped_gradients(l, part, rows);
    }
  }

  void add_skipped_gradients(int l, const Part& part, Range rows) {
    for (const std::size_t sum : job().model.sums_of_input(l)) {
      forward_.layers(part.worker)
          .add_rows(gradient_of(static_cast<int>(sum) + 1, part, rows.first), 1,
                    rows.size() * layout_.layers()[l].in.size(), gradient_of(l, part, rows.first));
    }
  }

  void update_share(int w, int rows, const StepRates<T>& rates) {
    for (std::size_t l = first_trained_; l < layout_.layers().size(); ++l) {
      const PackedLayer& layer = layout_.layers()[l];
      if (layer.kind == LayerKind::kDense) update_dense(w, l, rows, rates);
      if (layer.kind != LayerKind::kConv) continue;
      const std::size_t trained = layer.has_biases ? layer.parameter_count() : layer.weight_count();
      const Range share = share_of(static_cast<std::int64_t>(trained), w, workers());
      const std::size_t first = layer.weights + share.first;
      T* sums = workers_[0].conv_gradients.data() + first;
      for (int other = 1; other < workers(); ++other) {
        forward_.layers(w).add_rows(workers_[other].conv_gradients.data() + first, 1, share.size(), sums);
      }
      update(rates, sums, first, share.size());
    }
    for (std::size_t s = w; s < norms_.size(); s += workers()) {
      const PackedLayer& layer = layout_.layers()[segments_[s].end];
      norms_[s].finish(parameters_.data(), workers_[w].dense_gradient.data());
      update(rates, workers_[w].dense_gradient.data(), layer.weights, 2 * layer.out.pitch);
    }
  }

  void update_dense(int w, std::size_t l, int rows, const StepRates<T>& rates) {
    const PackedLayer& layer = layout_.layers()[l];
    const int outputs = layer.out.pitch;
    const T* dy = value_gradient(l + 1, 0);
    T* gradient = workers_[w].dense_gradient.data();
    const Range share = share_of(layer.depth, w, workers());
    const bool has_own_inputs = l == 0 && splits_inputs_;
    const T* x = has_own_inputs ? workers_[w].inputs.data() : value(l, 0) + share.first;
    const int x_width = has_own_inputs ? share.size() : layer.depth;
    std::optional<SparseGemm<T>>& own_sparse = workers_[w].sparse;
    SparseGemm<T>* sparse = has_own_inputs && own_sparse ? &*own_sparse : nullptr;
    if (sparse != nullptr) sparse->set_output_gradient(dy);
    for (int k = share.first; k < share.end; k += kGradientRows) {
      const int count = std::min(kGradientRows, share.end - k);
      if (sparse != nullptr) {
        sparse->weight_gradient(k - share.first, count, gradient);
      } else {
        multiply<T>(simd_, {Strided<T>::rows_of(x + k - share.first, x_width).transposed(),
                            Strided<T>::rows_of(dy, outputs), gradient, count, outputs, rows, false});
      }
      update(rates, gradient, layer.weights + static_cast<std::size_t>(k) * outputs, count * outputs);
    }
    if (w == 0 && layer.has_biases) {
      std::fill_n(gradient, outputs, T{0});
      forward_.layers(w).add_rows(dy, rows, outputs, gradient);
      update(rates, gradient, layer.biases(), outputs);
    }
  }

  void update(const StepRates<T> rates, const T* gradient, std::size_t first, int count) {
    T* w = parameters_.data() + first;
    T* m = rule_.moments >= 1 ? first_.data() + first : w;  // a moment that is absent is never touched
    T* v = rule_.moments >= 2 ? second_.data() + first : w;
    const auto loop = [=, rule = rule_]<int kMoments>(std::integral_constant<int, kMoments>) {
#pragma omp simd
      for (int i = 0; i < count; ++i) rule.template apply<kMoments>(rates, gradient[i], w[i], m[i], v[i]);
    };
    vectorized(simd_, [loop, moments = rule_.moments](auto) {
      if (moments == 0) loop(std::integral_constant<int, 0>{});
      if (moments == 1) loop(std::integral_constant<int, 1>{});
      if (moments == 2) loop(std::integral_constant<int, 2>{});
    });
  }

  Score total_score() const {
    Score total;
    for (const Worker& worker : workers_) total += worker.score;
    return total;
  }

  Simd simd_;
  OpenMpForward<T> forward_;
  const Layout& layout_ = forward_.layout();
  Aligned<T>& parameters_ = forward_.parameters;
  int first_trained_;
  UpdateRule<T> rule_;
  Weighting<T> weighting_;
  std::vector<Range> segments_{{0, 0}};  // of layers; one of norms_ lies behind each but the last
  std::vector<SharedNorm<T>> norms_;
  bool splits_inputs_ = false;
  Aligned<T> first_;
  Aligned<T> second_;
  std::vector<Aligned<T>> value_gradients_;
  std::vector<Worker> workers_;
};

template <class T>
std::unique_ptr<Predictor> predictor_in(const PredictorSpec& spec, const std::vector<double>& parameters,
                                        Simd simd) {
  constexpr std::size_t kMostValues = std::size_t{1} << 23U;
  Layout layout(spec.model, 1, kLayout);
  const int rows = layout.rows_within(kMostValues, 512);
  auto predictor = std::make_unique<OpenMpForward<T>>(spec, std::move(layout), rows, simd);
  predictor->parameters = aligned(predictor->layout().template pack<T>(parameters));
  return predictor;
}

}  // namespace

std::unique_ptr<Engine> make_openmp(const Job& job, Simd simd) {
  if (job.precision == Precision::kFp64) return std::make_unique<OpenMpEngine<double>>(job, simd);
  return std::make_unique<OpenMpEngine<float>>(job, simd);
}

std::unique_ptr<Predictor> make_openmp_predictor(const PredictorSpec& spec,
                                                 const std::vector<double>& parameters, Simd simd) {
  return (spec.precision == Precision::kFp64 ? predictor_in<double> : predictor_in<float>)(spec, parameters,
                                                                                           simd);
}

}  // namespace nnladder::v1
