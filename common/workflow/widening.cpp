#include "common/workflow/widening.hpp"

#include <fmt/format.h>

#include <cmath>

namespace nnladder {
namespace {

// TF32 has FP16's 11 bits. BF16 has fewer, and is for a stage that was named and has nothing else.
Choice widest_choice(const std::vector<const Stage*>& stages, const Job& job) {
  for (const Precision precision : {Precision::kTf32, Precision::kFp32, Precision::kBf16}) {
    for (const Stage* stage : stages) {
      if (Choice choice = try_stage(*stage, precision, job); choice.stage != nullptr) return choice;
    }
  }
  return {};
}

}  // namespace

WideningEngine::WideningEngine(const Stage& stage, std::vector<const Stage*> may_widen_to, const Job& job,
                               Note note)
    : Engine(job),
      may_widen_to_(std::move(may_widen_to)),
      note_(std::move(note)),
      stage_(&stage),
      engine_(stage_->make(job)) {}

bool WideningEngine::widen() {
  const Choice choice = job().precision == Precision::kFp16 ? widest_choice(may_widen_to_, job()) : Choice();
  if (choice.stage == nullptr) return false;
  const State kept = engine_->state();
  engine_.reset();  // the card may not have room for both
  stage_ = choice.stage;
  set_precision(choice.precision);
  engine_ = stage_->make(job());
  engine_->load(kept);
  return true;
}

void WideningEngine::say_so(const std::string& when) const {
  if (note_)
    note_(fmt::format("FP16 overflowed {}, so the run goes on in {} on {}", when, name_of(job().precision),
                      stage_->name));
}

void WideningEngine::train(const Span& span, std::span<Score> scores) {
  engine_->train(span, scores);
  const auto failed =
      std::ranges::find_if(scores, [](const Score& score) { return !std::isfinite(score.loss); });
  const auto done = static_cast<int>(failed - scores.begin());
  if (failed == scores.end() || !widen()) return;
  engine_->train({span.epoch, span.first_step + done, span.steps - done}, scores.subspan(done));
  if (std::isfinite(failed->loss))
    say_so(fmt::format("at step {} of epoch {}", span.first_step + done + 1, span.epoch + 1));
}

Metrics WideningEngine::metrics_on(const Dataset& data, int count) {
  Metrics metrics = engine_->metrics_on(data, count);
  if (std::isfinite(metrics.loss) || !widen()) return metrics;
  metrics = engine_->metrics_on(data, count);
  if (std::isfinite(metrics.loss)) say_so("in scoring");
  return metrics;
}

}  // namespace nnladder
