#include "common/validation/harness.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/train/scoring.hpp"
#include "common/validation/compare.hpp"

namespace nnladder {
namespace {

std::vector<double> change_since(const State& start, std::vector<double> parameters) {
  for (std::size_t i = 0; i < parameters.size(); ++i) parameters[i] -= start.parameters[i];
  return parameters;
}

}  // namespace

void run_steps(Engine& engine, const State& start, int steps, std::vector<Score>& scores) {
  const int epoch_steps = engine.job().steps_per_epoch();
  engine.load(start);
  scores.resize(steps);
  for (int done = 0; done < steps; done += epoch_steps) {
    const Span span{done / epoch_steps, 0, std::min(epoch_steps, steps - done)};
    engine.train(span, std::span(scores).subspan(done, span.steps));
  }
}

Trace record_trace(Engine& engine, const State& start, int steps) {
  Trace trace;
  engine.load(start);
  trace.logits = logits_of(engine.predictor(), *engine.job().data);
  std::vector<Score> scores;
  run_steps(engine, start, 1, scores);
  trace.parameters = engine.state().parameters;
  trace.first_update = change_since(start, trace.parameters);
  if (steps != 1) {
    run_steps(engine, start, steps, scores);
    trace.parameters = engine.state().parameters;
  }
  trace.whole_update = change_since(start, trace.parameters);
  for (const Score& score : scores) {
    trace.losses.push_back(score.loss);
    trace.correct.push_back(score.correct);
  }
  return trace;
}

Tolerance tolerance_for(Precision precision, const Model& model) {
  if (precision == Precision::kFp64) return {1e-10, 1e-10};
  if (precision == Precision::kFp32) return {1e-4, 1e-4};
  const double roundoff = precision == Precision::kBf16 ? 0x1p-8 : 0x1p-11;
  const bool has_kinks = std::ranges::any_of(model.layers, [](const Layer& layer) {
    return layer.kind == LayerKind::kPool || layer.activation == Activation::kRelu;
  });
  return {8 * roundoff, has_kinks ? 4 * std::sqrt(roundoff) : 16 * roundoff};
}

std::vector<std::string> disagreements(const Trace& actual, const Trace& reference, const Model& model,
                                       const Tolerance& tolerance) {
  std::vector<std::string> found;
  const auto check = [&](const std::string& what, std::span<const double> got, std::span<const double> wanted,
                         double bound) {
    const double error = relative_error(got, wanted);
    if (error > bound) found.push_back(fmt::format("{}: error {:.3g} exceeds {:.3g}", what, error, bound));
  };
  check("logits", actual.logits, reference.logits, tolerance.forward);
  check("losses", actual.losses, reference.losses, tolerance.forward);
  for (const Tensor& tensor : model.tensors()) {
    const auto part = [&](const std::vector<double>& all) {
      return std::span(all).subspan(tensor.offset, tensor.size);
    };
    check(tensor.name + " after one step", part(actual.first_update), part(reference.first_update),
          tolerance.update);
    check(tensor.name + " after all steps", part(actual.whole_update), part(reference.whole_update),
          tolerance.update);
  }
  return found;
}

}  // namespace nnladder
