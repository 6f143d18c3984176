// v1.sequential: one sample at a time through the loops of layers.hpp; gradients add up over the batch.
//
// Only batch norm needs a layer's outputs for the whole batch at once. With it, all samples pass each layer
// before any goes on to the next.
#include <algorithm>
#include <optional>

#include "common/train/dropout.hpp"
#include "common/train/weighting.hpp"
#include "v1_cpu_sequential/sequential/batch_norm.hpp"
#include "v1_cpu_sequential/sequential/layers.hpp"
#include "v1_cpu_sequential/sequential/muon.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {
namespace {

// The rows of a batch that pass the layers together.
struct Group {
  int first;
  int rows;
  std::optional<std::uint32_t> dropout_key{};  // set in training
};

// A group's values between the layers.
template <class T>
class Activations {
 public:
  Activations(const Model& model, std::size_t rows) {
    sizes_.push_back(model.input().size());
    for (const Layer& layer : model.layers) sizes_.push_back(layer.out.size());
    for (const std::size_t size : sizes_) values_.emplace_back(rows * size);
  }

  // What enters layer l.
  T* operator()(std::size_t l, int row = 0) { return &values_[l][row * sizes_[l]]; }

  void clear(std::size_t l) { std::ranges::fill(values_[l], 0); }
  void add(std::size_t from, std::size_t to, int rows) {
    for (std::size_t i = 0; i < rows * sizes_[to]; ++i) values_[to][i] += values_[from][i];
  }
  // Dropout's mask and gain, on what enters layer `to`.
  void drop(const DropoutMask& mask, const Group& group, std::size_t to) {
    for (std::size_t i = 0; group.dropout_key && i < group.rows * sizes_[to]; ++i)
      values_[to][i] *= mask.factor<T>(*group.dropout_key, group.first * sizes_[to] + i);
  }

 private:
  std::vector<std::size_t> sizes_;
  std::vector<std::vector<T>> values_;
};

template <class T>
class SequentialForward final : public Predictor {
 public:
  SequentialForward(const PredictorSpec& spec, int most_rows)
      : Predictor(spec), values(spec.model, most_rows) {}

  std::string device() const override { return "CPU, 1 thread"; }

  void forward_pass(const Samples& samples, const Batch& batch, const Group& group) {
    for (int row = 0; row < group.rows; ++row) read(samples, batch, group.first + row, values(0, row));
    const std::vector<Layer>& layers = spec().model.layers;
    for (std::size_t l = 0; l < layers.size(); ++l) {
      const Layer& layer = layers[l];
      if (layer.kind == LayerKind::kBatchNorm && group.dropout_key) {
        batch_norm_forward(layer, parameters.data(), group.rows, values(l), values(l + 1));
        continue;
      }
      for (int row = 0; row < group.rows; ++row)
        forward(layer, parameters.data(), values(l, row), values(l + 1, row));
      if (layer.kind == LayerKind::kDropout) values.drop({layer.dropout, l}, group, l + 1);
      if (layer.kind == LayerKind::kResidual) values.add(layer.skip, l + 1, group.rows);
    }
  }

  std::vector<T> parameters;
  Activations<T> values;

 private:
  static void read(const Samples& samples, const Batch& batch, int row, T* x) {
    const int sample = batch.sample(row);
    const PictureView view = batch.view(row);
    for (int i = 0; i < samples.features; ++i)
      x[i] = batch.augmenter.is_on() ? view.feature<T>(samples, sample, i) : samples.feature<T>(sample, i);
  }

  void run(const Samples& samples, int count, const LogitSink& sink) override {
    const Model& model = spec().model;
    for (int sample = 0; sample < count; ++sample) {
      forward_pass(samples, {Shuffle(), 0, count}, {sample, 1});
      const T* logits = values(model.layers.size());
      sink(sample, std::vector<double>(logits, logits + model.outputs()));
    }
  }
};

template <class T>
class SequentialEngine final : public Engine {
 public:
  explicit SequentialEngine(const Job& job)
      : Engine(job),
        group_rows_(job.model.has(LayerKind::kBatchNorm) ? job.batch_rows() : 1),
        forward_(job.predictor_spec(), group_rows_),
        rule_(job.recipe),
        weighting_(job),
        tensors_(job.model.tensors()),
        gradients_(job.model.parameter_count),
        target_(job.model.outputs()),
        value_gradients_(values_) {
    if (rule_.is_muon) muon_.emplace(job.model, job.recipe);
  }

  std::string device() const override { return forward_.device(); }
  Predictor& predictor() override { return forward_; }

  void load(const State& state) override {
    parameters_.assign(state.parameters.begin(), state.parameters.end());
    first_.assign(state.first_moment.begin(), state.first_moment.end());
    second_.assign(state.second_moment.begin(), state.second_moment.end());
    first_.resize(rule_.moments >= 1 ? parameters_.size() : 0);
    second_.resize(rule_.moments >= 2 ? parameters_.size() : 0);
  }

  State state() const override {
    return {{parameters_.begin(), parameters_.end()},
            {first_.begin(), first_.end()},
            {second_.begin(), second_.end()}};
  }

  void train(const Span& span, std::span<Score> scores) override {
    for (int step = 0; step < span.steps; ++step) {
      const Batch batch = job().batch(span, step);
      std::ranges::fill(gradients_, 0);
      scores[step] = {};
      const TargetWeights<T> weights = weighting_.of(batch);
      for (int first = 0; first < batch.rows; first += group_rows_) {
        const Group group{first, std::min(group_rows_, batch.rows), job().dropout_key(span, step)};
        forward_.forward_pass(job().samples(), batch, group);
        scores[step] += score(batch, group, weights);
        backward_pass(group);
      }
      update(job().template rates<T>(span, step));
    }
  }

 private:
  // It also starts the backward pass, with the gradient by the logits.
  Score score(const Batch& batch, const Group& group, TargetWeights<T> weights) {
    const Samples samples = job().samples();
    const std::size_t end = job().model.layers.size();
    const Loss loss = job().recipe.loss;
    Score total;
    for (int row = 0; row < group.rows; ++row) {
      const int sample = batch.sample(group.first + row);
      for (int i = 0; i < samples.outputs; ++i) target_[i] = samples.target(sample, i);
      weights.of_sample = weighting_.of_sample(sample);
      loss_gradient(loss, values_(end, row), target_.data(), samples.outputs, batch.rows, weights,
                    value_gradients_(end, row));
      total += score_sample(loss, values_(end, row), target_.data(), samples.outputs, weights);
    }
    return total;
  }

  // Adds the group's share of the batch's gradient to gradients_.
  void backward_pass(const Group& group) {
    const Model& model = job().model;
    const std::size_t last = model.first_trained_layer();
    for (std::size_t l = model.layers.size(); l-- > last;) {
      const Layer& layer = model.layers[l];
      value_gradients_.clear(l);
      if (layer.kind == LayerKind::kBatchNorm) {
        batch_norm_backward(layer, parameters_.data(), group.rows, values_(l), value_gradients_(l + 1),
                            gradients_.data(), value_gradients_(l));
      } else {
        for (int row = 0; row < group.rows; ++row) {
          backward(layer, parameters_.data(), values_(l, row), values_(l + 1, row),
                   value_gradients_(l + 1, row), gradients_.data(),
                   l > last ? value_gradients_(l, row) : nullptr);
        }
      }
      if (layer.kind == LayerKind::kDropout) value_gradients_.drop({layer.dropout, l}, group, l);
      for (const std::size_t sum : model.sums_of_input(l)) value_gradients_.add(sum + 1, l, group.rows);
    }
  }

  void update(const StepRates<T>& rates) {
    if (muon_) return muon_->step(rule_, rates, gradients_.data(), parameters_.data(), first_.data());
    for (const Tensor& tensor : tensors_) {
      for (std::size_t i = tensor.offset; tensor.is_trained && i < tensor.offset + tensor.size; ++i)
        rule_.update(rates, gradients_[i], i, parameters_.data(), first_.data(), second_.data());
    }
  }

  int group_rows_;
  SequentialForward<T> forward_;
  std::vector<T>& parameters_ = forward_.parameters;
  Activations<T>& values_ = forward_.values;
  UpdateRule<T> rule_;
  Weighting<T> weighting_;
  std::vector<Tensor> tensors_;
  std::vector<T> first_;
  std::vector<T> second_;
  std::vector<T> gradients_;
  std::vector<float> target_;
  Activations<T> value_gradients_;  // the loss's derivatives by values_
  std::optional<SequentialMuon<T>> muon_;
};

template <class T>
std::unique_ptr<Predictor> predictor_in(const PredictorSpec& spec, const std::vector<double>& parameters) {
  auto predictor = std::make_unique<SequentialForward<T>>(spec, 1);
  predictor->parameters.assign(parameters.begin(), parameters.end());
  return predictor;
}

}  // namespace

std::unique_ptr<Engine> make_sequential(const Job& job) {
  if (job.precision == Precision::kFp64) return std::make_unique<SequentialEngine<double>>(job);
  return std::make_unique<SequentialEngine<float>>(job);
}

std::unique_ptr<Predictor> make_sequential_predictor(const PredictorSpec& spec,
                                                     const std::vector<double>& parameters) {
  return (spec.precision == Precision::kFp64 ? predictor_in<double> : predictor_in<float>)(spec, parameters);
}

}  // namespace nnladder::v1
