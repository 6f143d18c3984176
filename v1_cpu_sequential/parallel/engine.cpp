// v1.openmp
// Bottleneck: v1.sequential uses one lane of one core, and reads every weight again for each sample.
// Remedy:     a batch makes each layer a GEMM (kernels/), and threads share the work.
// Benchmark:  epoch/mlp:128/v1.openmp
//
// A step has two phases and two barriers. First each worker takes its own rows of the batch forward and
// backward. Then each takes its own share of the weights, and updates them.
#include <fmt/format.h>

#include "common/cores.hpp"
#include "v1_cpu_sequential/parallel/muon.hpp"
#include "v1_cpu_sequential/parallel/network.hpp"

namespace nnladder::v1 {
namespace {

// A worker pays if its share of a step outweighs its barriers, and the values that cross to its core.
template <class S>
int workers_that_pay(const Weights<S>& weights, int rows, int passes) {
  constexpr double kCyclesPerWorker = 12'000;
  const double per_cycle = microkernel_for<S>(weights.simd()).per_cycle;
  double cycles = 0;
  for (const PackedLayer& layer : weights.layout().layers())
    cycles += 1.0 * rows * (1.0 * layer.out.size() * layer.depth / per_cycle + layer.out.size() / 2.0) +
              layer.weight_count() / 4.0;
  // With fewer than eight rows of dense layers, a worker spends longer fetching the weights than using them.
  const int most = ceil_div(rows, weights.layout().model().has(LayerKind::kConv) ? 1 : 8);
  return static_cast<int>(std::clamp<double>(passes * cycles / kCyclesPerWorker, 1, most));
}

template <class S>
std::string describe(const Weights<S>& weights, int workers) {
  return fmt::format("CPU, {} thread{}, {}", workers, workers == 1 ? "" : "s",
                     microkernel_for<S>(weights.simd()).name);
}

template <class S>
class ParallelPredictor final : public Predictor {
 public:
  ParallelPredictor(const PredictorSpec& spec, std::shared_ptr<Weights<S>> weights)
      : Predictor(spec),
        weights_(std::move(weights)),
        rows_(weights_->layout().rows_within(kMostValues, kMostRows)),
        network_(*weights_, rows_, std::min(allowed(), workers_that_pay(*weights_, rows_, 1)), nullptr) {}

  std::string device() const override { return describe(*weights_, network_.workers()); }

 private:
  static constexpr int kMostRows = 512;
  static constexpr std::size_t kMostValues = std::size_t{1} << 24U;

  int allowed() const { return spec().threads > 0 ? spec().threads : allowed_threads(); }

  void run(const Samples& samples, int count, const LogitSink& sink) override {
    const int outputs = spec().model.outputs();
    for (int first = 0; first < count; first += rows_) {
      const Batch batch{Shuffle(), first, std::min(rows_, count - first)};
      const int paying = std::min(network_.workers(), workers_that_pay(*weights_, batch.rows, 1));
      batch.order.fill(first, batch.rows, order_.data());
      network_.take_rows({samples, batch, std::span(order_).first(batch.rows),
                          paying > 1 ? std::min(paying, allowed()) : 1});
      logits_.resize(static_cast<std::size_t>(batch.rows) * outputs);
      for (int row = 0; row < batch.rows; ++row)
        std::copy_n(network_.ops().logits(row), outputs, &logits_[row * outputs]);
      sink(first, logits_);
    }
  }

  std::shared_ptr<Weights<S>> weights_;
  int rows_;
  Network<S> network_;
  std::vector<int> order_ = std::vector<int>(rows_);
  std::vector<double> logits_;
};

template <class S>
class ParallelEngine final : public Engine {
 public:
  ParallelEngine(const Job& asked, Simd simd)
      : Engine(asked),
        weights_(std::make_shared<Weights<S>>(job().model, job().batch_rows(), simd, &job().recipe)),
        network_(*weights_, job().batch_rows(),
                 job().threads > 0
                     ? job().threads
                     : std::min(allowed_threads(), workers_that_pay(*weights_, job().batch_rows(), 3)),
                 &job()) {
    if (weights_->rule().is_muon) muon_.emplace(*weights_, job().recipe, network_.workers());
  }

  std::string device() const override { return describe(*weights_, network_.workers()); }

  Predictor& predictor() override {
    if (!predictor_) predictor_.emplace(job().predictor_spec(), weights_);
    return *predictor_;
  }

  void load(const State& state) override {
    weights_->load(state.parameters, state.first_moment, state.second_moment);
  }
  State state() const override { return weights_->state(); }

  void train(const Span& span, std::span<Score> scores) override {
    if (span.steps == 0) return;
    Step step = step_of(span, 0, shuffle(span, 0));
    network_.prepare(step);
    for (int i = 0; i < span.steps; ++i) {
      std::optional<Step> next;
      if (i + 1 < span.steps) next = step_of(span, i + 1, step.next_order);
      network_.take_rows(step);
      const auto rates = job().template rates<Real<S>>(span, i);
      network_.update(step, rates, muon_ ? std::nullopt : next);
      if (muon_) muon_->step(rates);
      if (muon_ && next) network_.prepare(*next);
      scores[i] = network_.ops().score(step);
      if (next) step = *next;
    }
  }

 private:
  // Step i's samples; none beyond the span.
  std::span<const int> shuffle(const Span& span, int i) {
    if (i == span.steps) return {};
    const Batch batch = job().batch(span, i);
    int* order = &orders_[i % kOrders * job().batch_rows()];
    vectorized<S>(weights_->simd(), [&](auto) { batch.order.fill(batch.first, batch.rows, order); });
    return {order, order + batch.rows};
  }

  Step step_of(const Span& span, int i, std::span<const int> order) {
    const Batch batch = job().batch(span, i);
    return {job().samples(),
            batch,
            order,
            std::min(network_.workers(), batch.rows),
            job().dropout_key(span, i),
            shuffle(span, i + 1)};
  }

  static constexpr int kOrders = 3;  // of this step and the next two

  std::vector<int> orders_ = std::vector<int>(kOrders * job().batch_rows());
  std::shared_ptr<Weights<S>> weights_;
  Network<S> network_;
  std::optional<ParallelMuon<S>> muon_;
  std::optional<ParallelPredictor<S>> predictor_;
};

// Calls make(S{}), for the type that values of that precision are stored as.
template <class Make>
auto stored_as(Precision precision, const Make& make) {
#if defined(__x86_64__)
  if (precision == Precision::kBf16) return make(Bf16{});
#endif
  return precision == Precision::kFp64 ? make(double{}) : make(float{});
}

}  // namespace

std::unique_ptr<Engine> make_openmp(const Job& job, Simd simd) {
  return stored_as(job.precision, [&]<class S>(S) -> std::unique_ptr<Engine> {
    return std::make_unique<ParallelEngine<S>>(job, simd);
  });
}

std::unique_ptr<Predictor> make_openmp_predictor(const PredictorSpec& spec,
                                                 const std::vector<double>& parameters, Simd simd) {
  return stored_as(spec.precision, [&]<class S>(S) -> std::unique_ptr<Predictor> {
    const auto weights = std::make_shared<Weights<S>>(spec.model, 1, simd, nullptr);
    weights->load(parameters);
    return std::make_unique<ParallelPredictor<S>>(spec, weights);
  });
}

}  // namespace nnladder::v1
