#include "common/workflow/loop.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/error.hpp"
#include "common/stopwatch.hpp"

namespace nnladder {
namespace {

Metrics evaluate_first(Engine& engine, const Dataset& data, int count) {
  const Metrics metrics = engine.metrics_on(data, count);
  require_finite(metrics);
  return metrics;
}

// Spans grow until one takes about callbacks.seconds_per_span.
Ending finish_epoch(Engine& engine, int epoch, EpochResult& result, const Callbacks& callbacks) {
  const Job& job = engine.job();
  const int steps = job.steps_per_epoch();
  const int unit = engine.preferred_steps();
  const EpochResult before = result;
  std::vector<Score> all_scores(steps);
  if (callbacks.progress) callbacks.progress({epoch, result.steps, {}});
  const Stopwatch stopwatch;
  for (int wanted = unit - result.steps % unit; result.steps < steps;) {
    const Span span{epoch, result.steps, std::min(wanted, steps - result.steps)};
    const std::span scores = std::span(all_scores).first(span.steps);
    engine.train(span, scores);
    for (const Score& score : scores) {
      if (!std::isfinite(score.loss)) diverge_at(job, std::int64_t{epoch} * steps + result.steps);
      ++result.steps;
      result.total += score;
    }
    result.samples = job.samples_of({epoch, 0, result.steps}).rows;
    result.seconds = before.seconds + stopwatch.seconds();
    if (callbacks.progress) callbacks.progress({epoch, result.steps, scores});
    if (callbacks.stop && callbacks.stop()) return Ending::kStopped;
    const double affordable =
        callbacks.seconds_per_span * (result.steps - before.steps) / stopwatch.seconds();
    wanted = std::max(1, static_cast<int>(std::min<double>(affordable, steps)) / unit) * unit;
  }
  return Ending::kFinished;
}

}  // namespace

double seconds_of(const History& history) {
  double seconds = 0;
  for (const EpochResult& epoch : history) seconds += epoch.seconds;
  return seconds;
}

Ending train_epochs(Engine& engine, History& history, const Callbacks& callbacks) {
  const Job& job = engine.job();
  Ending ending = Ending::kFinished;
  for (int epoch = 0; epoch < job.recipe.epochs && ending == Ending::kFinished; ++epoch) {
    const bool is_new = history.size() == static_cast<std::size_t>(epoch);
    if (is_new && callbacks.is_enough && callbacks.is_enough(epoch)) break;
    if (is_new) history.emplace_back();
    EpochResult& result = history[epoch];
    if (result.steps >= job.steps_per_epoch()) continue;
    ending = finish_epoch(engine, epoch, result, callbacks);
    if (result.steps == job.steps_per_epoch() && callbacks.end_epoch) callbacks.end_epoch(epoch, result);
  }
  require_finite(engine);
  return ending;
}

Message divergence_at(Precision precision, int epoch, std::optional<int> step) {
  return fmt::format(
             "training diverged {}: the loss is not finite; try a lower ",
             step ? fmt::format("at step {} of epoch {}", *step + 1, epoch + 1) : "in its last step") +
         setting("learning_rate") +
         (step && precision == Precision::kFp16
              ? ", or " + setting("precision") + " fp32, whose range is wider"
              : Message(""));
}

void diverge_at(const Job& job, std::int64_t step) {
  const int steps = job.steps_per_epoch();
  throw Divergence(
      divergence_at(job.precision, static_cast<int>(step / steps), static_cast<int>(step % steps)));
}

void require_finite(const Metrics& of_trained) {
  if (!std::isfinite(of_trained.loss)) throw Divergence(divergence_at({}, 0, std::nullopt));
}

void require_finite(Engine& engine) {
  constexpr int kEnoughSamples = 4;
  evaluate_first(engine, *engine.job().data, std::min(kEnoughSamples, engine.job().data->count));
}

Metrics evaluate_trained(Engine& engine, const Dataset& data) {
  return evaluate_first(engine, data, data.count);
}

}  // namespace nnladder
