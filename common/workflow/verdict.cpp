#include "common/workflow/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/data/classes.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

constexpr double kBlownUp = 3;    // times an earlier loss
constexpr double kOvershot = 20;  // the same after few steps, since a sound recipe's first ones may overshoot
constexpr std::int64_t kFewSteps = 100;

double loss_of_even_guess(const Job& job) {
  if (job.recipe.loss == Loss::kCrossEntropy) return std::log(job.data->outputs());
  return job.data->has_classes() ? 1.0 / job.data->outputs() : 1;
}

double commonest_share(const Dataset& data) { return 1.0 * std::ranges::max(class_sizes(data)) / data.count; }

// By more than chance would: two standard errors, or a tenth of what there is to gain.
bool beats_guessing(double accuracy, const Dataset& data) {
  const double share = commonest_share(data);
  return accuracy > share + std::min(2 * std::sqrt(share * (1 - share) / data.count), (1 - share) / 10);
}

// Of always answering with the targets' mean.
double rmse_of_guessing(const Dataset& data) {
  const Samples samples = data.samples();
  double squares = 0;
  for (int i = 0; i < samples.outputs; ++i) {
    double mean = 0;
    for (int sample = 0; sample < data.count; ++sample) mean += 1.0 * samples.target(sample, i) / data.count;
    const double unit = data.target_units.empty() ? 1 : data.target_units[i];
    for (int sample = 0; sample < data.count; ++sample)
      squares += std::pow((samples.target(sample, i) - mean) * unit, 2);
  }
  return std::sqrt(squares / data.count / samples.outputs);
}

Message likely_cause(const Job& job, const History& history) {
  const Dataset& train = *job.data;
  const Metrics last = history.back().metrics();
  const double even_guess = loss_of_even_guess(job);
  if (std::ranges::any_of(
          history, [&](const EpochResult& epoch) { return epoch.metrics().loss > kBlownUp * even_guess; }))
    return "the loss blew up, so try a lower " + setting("learning_rate");
  if (train.has_classes() ? beats_guessing(last.accuracy, train) : last.loss < 0.8)
    return "it fits the training samples, so either the test samples differ from them, or the features say "
           "little about the " +
           setting("label");
  if (std::ssize(history) * job.steps_per_epoch() < kFewSteps)
    return "it had few steps, so try more " + setting("epochs");
  return "it does not fit the training samples either, so try another " + setting("learning_rate") +
         ", and check the " + setting("label");
}

}  // namespace

void require_no_worse(Engine& engine, const Outset& outset, const History& history) {
  constexpr int kEnoughSamples = 128;
  if (history.empty()) return;
  const Job& job = engine.job();
  std::vector<int> spread(std::min(kEnoughSamples, job.data->count));
  for (std::size_t i = 0; i < spread.size(); ++i)
    spread[i] = static_cast<int>(i * job.data->count / spread.size());
  const Dataset sample = select(*job.data, spread);
  double last = evaluate_trained(engine, sample).loss;
  // Batch norm's running statistics lag behind in a short run, and that is no failure.
  if (job.model.has(LayerKind::kBatchNorm)) last = std::min(last, history.back().metrics().loss);
  const double guess = loss_of_even_guess(job);
  if (last < 0.9 * guess) return;

  const State trained = engine.state();
  engine.load(outset.state);
  double first =
      outset.is_resumed ? history.front().metrics().loss : engine.metrics_on(sample, sample.count).loss;
  engine.load(trained);
  if (!outset.is_warm) first = std::max(first, guess);  // random weights may be lucky
  const bool is_short = std::ssize(history) * job.steps_per_epoch() < kFewSteps;
  if (!(last > (is_short ? kOvershot : kBlownUp) * first)) return;
  throw Divergence(
      fmt::format("training diverged: the loss rose from {:.3g} to {:.3g}; try a lower ", first, last) +
      setting("learning_rate"));
}

bool may_be_worse(const Job& job, double loss, bool is_warm) {
  return loss > (is_warm ? 1 : kBlownUp) * loss_of_even_guess(job);
}

std::optional<Message> no_better_than_guessing(const Job& job, const History& history, const Dataset& test,
                                               const Assessment& result) {
  constexpr int kFewestSamples = 10;
  if (history.empty() || test.count < kFewestSamples) return std::nullopt;
  std::string guess;
  if (test.has_classes()) {
    if (result.metrics.accuracy == 1 || beats_guessing(result.metrics.accuracy, test)) return std::nullopt;
    guess = fmt::format("the commonest class, which scores {:.1f}%", 100 * commonest_share(test));
  } else {
    const double rmse = rmse_of_guessing(test);
    if (result.rmse < 0.98 * rmse) return std::nullopt;
    guess = fmt::format("the mean, whose error is {:.4g}", rmse);
  }
  return fmt::format("the result is no better than guessing {}; ", guess) + likely_cause(job, history);
}

}  // namespace nnladder
