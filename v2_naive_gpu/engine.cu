// v2.naive's engine: v1.sequential's, with a launch where that has a call. Each sample is copied, launched
// and awaited before the next, so the time goes to the round trips and not to the arithmetic.
#include "common/cuda/device_state.hpp"
#include "common/cuda/on_gpu.cuh"
#include "common/cuda/score_board.hpp"
#include "v2_naive_gpu/kernels.cuh"
#include "v2_naive_gpu/stages.hpp"

namespace nnladder::v2 {
namespace {

// Parameters lie on the device as the model has them.
struct ModelOrder {
  std::size_t count;

  template <class T>
  std::vector<T> pack(const std::vector<double>& values) const {
    return values.empty() ? std::vector<T>(count) : std::vector<T>(values.begin(), values.end());
  }
  template <class T>
  std::vector<double> unpack(const std::vector<T>& values) const {
    return {values.begin(), values.end()};
  }
};

// For the profiler: a kernel that moves this many values, or one of a layer's.
template <class T>
Work moving(const char* name, double values) {
  return {name, values * sizeof(T)};
}

template <class T>
Work on(const Layer& layer, const char* name) {
  const double weights = 1.0 * layer.out.channels * layer.fan_in;
  return {name,
          (layer.in.size() + layer.out.size() + weights) * sizeof(T),
          2.0 * layer.out.size() * layer.fan_in,
          {layer.has_parameters() ? layer.out.channels : 0, layer.fan_in}};
}

template <class T>
class NaiveForward final : public cuda::GpuPredictor {
 public:
  NaiveForward(const PredictorSpec& spec, std::shared_ptr<cuda::Gpu> gpu, int moments)
      : GpuPredictor(spec, std::move(gpu)),
        state(spec.model.parameter_count, moments, memory_),
        values{memory_.zeros<T>(spec.model.input().size())},
        host_input_(spec.model.input().size()),
        host_logits_(spec.model.outputs()) {
    for (const Layer& layer : spec.model.layers) values.push_back(memory_.zeros<T>(layer.out.size()));
  }

  void load(const State& start) {
    select_device();
    memory_.confirm();
    state.load(start, ModelOrder{state.count}, stream_);
    stream_.synchronize();
  }

  void forward_pass(const Samples& samples, int sample) {
    for (int i = 0; i < samples.features; ++i) host_input_[i] = samples.feature<T>(sample, i);
    cuda::copy_async(values[0], host_input_.data(), host_input_.size() * sizeof(T), stream_);
    for (std::size_t l = 0; l < spec().model.layers.size(); ++l) {
      const Layer& layer = spec().model.layers[l];
      if (layer.has_parameters()) {
        const bool dense = layer.kind == LayerKind::kDense;
        launch_threads(on<T>(layer, dense ? "dense_forward" : "conv_forward"),
                       dense ? dense_forward<T> : conv_forward<T>, layer.out.size(), layer, state.parameters,
                       values[l], values[l + 1]);
      } else {
        launch_threads(on<T>(layer, "plain_forward"), plain_forward<T>, layer.out.size(), layer, values[l],
                       values[l + 1]);
      }
    }
  }

  cuda::DeviceState<T> state;
  std::vector<T*> values;  // values[l] enters layer l

 private:
  void run(const Samples& samples, int count, const LogitSink& sink) override {
    select_device();
    for (int sample = 0; sample < count; ++sample) {
      forward_pass(samples, sample);
      cuda::fetch(host_logits_.data(), values.back(), host_logits_.size() * sizeof(T), stream_);
      sink(sample, std::vector<double>(host_logits_.begin(), host_logits_.end()));
    }
  }

  std::vector<T> host_input_;
  std::vector<T> host_logits_;
};

template <class T>
class NaiveEngine final : public cuda::GpuEngine {
 public:
  explicit NaiveEngine(const Job& job)
      : GpuEngine(job),
        rule_(job.recipe),
        forward_(job.predictor_spec(), gpu_, rule_.moments),
        gradients_(memory_.zeros<T>(state_.count)),
        host_target_(job.model.outputs()),
        target_(memory_.zeros<float>(host_target_.size())),
        scores_(job, job.steps_per_epoch(), memory_),
        value_gradients_{nullptr} {
    for (const Layer& layer : job.model.layers)
      value_gradients_.push_back(memory_.zeros<T>(layer.out.size()));
  }

  Predictor& predictor() override { return forward_; }
  void load(const State& state) override { forward_.load(state); }
  State state() const override {
    select_device();
    return state_.state(ModelOrder{state_.count});
  }

  void train(const Span& span, std::span<Score> scores) override {
    select_device();
    const Samples samples = job().samples();
    for (int step = 0; step < span.steps; ++step) {
      const cuda::Range range("step");
      const Batch batch = job().batch(span, step);
      for (int row = 0; row < batch.rows; ++row) {
        forward_.forward_pass(samples, batch.sample(row));
        backward(samples, batch.sample(row), batch.rows, scores_.samples_of(step) + row);
        stream_.synchronize();
      }
      launch_threads(moving<T>("update", state_.count * (4 + 2 * rule_.moments)), update<T>, state_.count,
                     rule_, job().template rates<T>(span, step), static_cast<int>(state_.count), gradients_,
                     state_.parameters, state_.first, state_.second);
    }
    scores_.add_up(job().samples_of(span).rows, 0, stream_);
    scores_.read(scores, stream_);
  }

 private:
  void backward(const Samples& samples, int sample, int rows, Score* score) {
    for (int i = 0; i < samples.outputs; ++i) host_target_[i] = samples.target(sample, i);
    cuda::copy_async(target_, host_target_.data(), host_target_.size() * sizeof(float), stream_);
    launch_threads(moving<T>("loss", 3 * samples.outputs), loss_backward<T>, samples.outputs,
                   job().recipe.loss, values_.back(), target_, samples.outputs, rows, value_gradients_.back(),
                   score);

    const std::size_t last = job().model.first_trained_layer();
    for (std::size_t l = job().model.layers.size(); l-- > last;) {
      const Layer& layer = job().model.layers[l];
      if (!layer.has_parameters()) {
        launch_threads(on<T>(layer, "plain_backward"), plain_backward<T>, layer.in.size(), layer, values_[l],
                       values_[l + 1], value_gradients_[l + 1], value_gradients_[l]);
        continue;
      }
      const bool dense = layer.kind == LayerKind::kDense;
      launch_threads(on<T>(layer, dense ? "dense_gradient" : "conv_gradient"),
                     dense ? dense_gradient<T> : conv_gradient<T>, layer.biases - layer.weights, layer,
                     values_[l], value_gradients_[l + 1], gradients_);
      if (l > last) {
        launch_threads(on<T>(layer, dense ? "dense_backward" : "conv_backward"),
                       dense ? dense_backward<T> : conv_backward<T>, layer.in.size(), layer,
                       state_.parameters, value_gradients_[l + 1], value_gradients_[l]);
      }
    }
  }

  UpdateRule<T> rule_;
  NaiveForward<T> forward_;
  const cuda::DeviceState<T>& state_ = forward_.state;
  const std::vector<T*>& values_ = forward_.values;
  T* gradients_;
  std::vector<float> host_target_;
  float* target_;
  cuda::ScoreBoard scores_;
  std::vector<T*> value_gradients_;  // the loss's derivative by values_[l]
};

std::unique_ptr<Engine> make_naive(const Job& job) {
  if (job.precision == Precision::kFp64) return std::make_unique<NaiveEngine<double>>(job);
  return std::make_unique<NaiveEngine<float>>(job);
}

template <class T>
std::unique_ptr<Predictor> predictor_in(const PredictorSpec& spec, const std::vector<double>& parameters) {
  auto predictor = std::make_unique<NaiveForward<T>>(spec, std::make_shared<cuda::Gpu>(spec.device), 0);
  predictor->load({parameters, {}, {}});
  return predictor;
}

std::unique_ptr<Predictor> make_predictor(const PredictorSpec& spec, const std::vector<double>& parameters) {
  return (spec.precision == Precision::kFp64 ? predictor_in<double> : predictor_in<float>)(spec, parameters);
}

}  // namespace

Stages stages() {
  Stage naive = listed_stages().front();
  naive.make = make_naive;
  naive.make_predictor = make_predictor;
  naive.obstacle = cuda::gpu_obstacle;
  limit_to_basics(naive);
  return {naive};
}

}  // namespace nnladder::v2
