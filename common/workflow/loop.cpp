#include "common/workflow/loop.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/error.hpp"
#include "common/stopwatch.hpp"

namespace nnladder {

EpochResult train_epoch(Engine& engine, int epoch, const Progress& progress, const EpochResult& so_far,
                        double seconds_per_span) {
  const Job& job = engine.job();
  const int steps = job.steps_per_epoch();
  const int unit = engine.preferred_steps();
  std::vector<Score> scores(steps);
  Score total = so_far.total;
  const Stopwatch stopwatch;
  Span span{epoch, so_far.steps, unit - so_far.steps % unit};
  while (span.first_step < steps) {
    span.steps = std::min(span.steps, steps - span.first_step);
    engine.train(span, std::span(scores).subspan(span.first_step, span.steps));
    for (int step = span.first_step; step < span.first_step + span.steps; ++step) {
      if (!std::isfinite(scores[step].loss)) {
        throw Divergence(
            fmt::format("training diverged at step {} of epoch {}: the loss is not finite; try a lower --lr",
                        step + 1, epoch + 1));
      }
      total += scores[step];
    }
    span.first_step += span.steps;
    if (progress && !progress(span.first_step)) break;
    const double affordable =
        std::min<double>(seconds_per_span * (span.first_step - so_far.steps) / stopwatch.seconds(), steps);
    span.steps = std::max(1, static_cast<int>(affordable) / unit) * unit;
  }
  const int samples = job.samples_of({epoch, 0, span.first_step}).rows;
  return {total, samples, so_far.seconds + stopwatch.seconds(), span.first_step};
}

std::vector<double> logits_of(Engine& engine, const Dataset& data) {
  const std::size_t outputs = engine.job().model.outputs();
  const int most_rows = engine.inference_rows();
  std::vector<double> logits(data.count * outputs);
  for (int first = 0; first < data.count; first += most_rows) {
    const int rows = std::min(most_rows, data.count - first);
    engine.infer(data, {Shuffle(), first, rows}, std::span(logits).subspan(first * outputs, rows * outputs));
  }
  return logits;
}

Metrics metrics_of(std::span<const double> logits, const Dataset& data, Loss loss) {
  const Samples samples = data.samples();
  std::vector<float> target(samples.outputs);
  Score total;
  for (int sample = 0; sample < data.count; ++sample) {
    for (int i = 0; i < samples.outputs; ++i) target[i] = samples.target(sample, i);
    total += score_sample(loss, &logits[sample * target.size()], target.data(), samples.outputs);
  }
  return {total.loss / data.count, total.correct / data.count};
}

Metrics evaluate(Engine& engine, const Dataset& data) {
  return metrics_of(logits_of(engine, data), data, engine.job().recipe.loss);
}

Metrics evaluate_trained(Engine& engine, const Dataset& data) {
  const Metrics metrics = evaluate(engine, data);
  if (!std::isfinite(metrics.loss))
    throw Divergence("training diverged in its last step: the loss is not finite; try a lower --lr");
  return metrics;
}

}  // namespace nnladder
