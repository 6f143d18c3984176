// v1.sequential: one sample at a time through the loops of layers.hpp; gradients add up over the batch.
#include <algorithm>

#include "v1_cpu_sequential/layers.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {
namespace {

template <class T>
class SequentialForward final : public Predictor {
 public:
  explicit SequentialForward(const PredictorSpec& spec) : Predictor(spec) {
    values.emplace_back(spec.model.input().size());
    for (const Layer& layer : spec.model.layers) values.emplace_back(layer.out.size());
  }

  std::string device() const override { return "CPU, 1 thread"; }

  void forward_pass(const Samples& samples, int sample) {
    for (int i = 0; i < samples.features; ++i) values[0][i] = samples.feature<T>(sample, i);
    const std::vector<Layer>& layers = spec().model.layers;
    for (std::size_t l = 0; l < layers.size(); ++l) {
      forward(layers[l], parameters.data(), values[l].data(), values[l + 1].data());
    }
  }

  std::vector<T> parameters;
  std::vector<std::vector<T>> values;  // values[l] enters layer l

 private:
  void run(const Samples& samples, int count, const LogitSink& sink) override {
    for (int sample = 0; sample < count; ++sample) {
      forward_pass(samples, sample);
      sink(sample, std::vector<double>(values.back().begin(), values.back().end()));
    }
  }
};

template <class T>
class SequentialEngine final : public Engine {
 public:
  explicit SequentialEngine(const Job& job)
      : Engine(job),
        forward_(job.predictor_spec()),
        rule_(job.recipe),
        gradients_(job.model.parameter_count),
        target_(job.model.outputs()),
        value_gradients_(values_) {}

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
      for (int row = 0; row < batch.rows; ++row) scores[step] += learn_from(batch.sample(row), batch.rows);

      const StepRates<T> rates = job().template rates<T>(span, step);
      for (std::size_t i = 0; i < parameters_.size(); ++i) {
        rule_.update(rates, gradients_[i], i, parameters_.data(), first_.data(), second_.data());
      }
    }
  }

 private:
  // Adds one sample's share of the batch's gradient to gradients_.
  Score learn_from(int sample, int rows) {
    const Samples samples = job().data->samples();
    const Model& model = job().model;
    const Loss loss = job().recipe.loss;
    forward_.forward_pass(samples, sample);
    for (int i = 0; i < samples.outputs; ++i) target_[i] = samples.target(sample, i);
    loss_gradient(loss, values_.back().data(), target_.data(), samples.outputs, rows,
                  value_gradients_.back().data());

    const std::size_t last = model.first_trained_layer();
    for (std::size_t l = model.layers.size(); l-- > last;) {
      std::ranges::fill(value_gradients_[l], 0);
      backward(model.layers[l], parameters_.data(), values_[l].data(), values_[l + 1].data(),
               value_gradients_[l + 1].data(), gradients_.data(),
               l > last ? value_gradients_[l].data() : nullptr);
    }
    return score_sample(loss, values_.back().data(), target_.data(), samples.outputs);
  }

  SequentialForward<T> forward_;
  std::vector<T>& parameters_ = forward_.parameters;
  std::vector<std::vector<T>>& values_ = forward_.values;
  UpdateRule<T> rule_;
  std::vector<T> first_;
  std::vector<T> second_;
  std::vector<T> gradients_;
  std::vector<float> target_;
  std::vector<std::vector<T>> value_gradients_;  // the loss's derivative by values_[l]
};

template <class T>
std::unique_ptr<Predictor> predictor_in(const PredictorSpec& spec, const std::vector<double>& parameters) {
  auto predictor = std::make_unique<SequentialForward<T>>(spec);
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
