#include "common/workflow/training.hpp"

#include <cmath>

#include "common/error.hpp"
#include "common/train/test_views.hpp"
#include "common/workflow/verdict.hpp"

namespace nnladder {

Training::Training(const Plan& plan, const Config& config, const Note& note)
    : plan_(plan),
      patience_(config.patience),
      checkpoint_(config.checkpoint_path()),
      record_{plan.job.recipe,
              plan.stage->name,
              plan.job.precision,
              plan.job.threads,
              plan.data.name,
              "",
              plan.resumed ? plan.resumed->epochs : History(),
              plan.resumed && patience_ ? plan.resumed->best : std::nullopt} {
  if (!checkpoint_.empty()) require_writable(checkpoint_);
  engine_ = std::make_unique<WideningEngine>(plan, plan.job, note);
  engine_->load(plan.start);
  // This way a lack of memory for the predictor shows before the training, and not after.
  if (plan.data.test || plan.validation) engine_->predictor().warm_up();
}

void Training::end_epoch(int epoch) {
  if (const SharedDataset& held_out = plan_.validation) {
    const Metrics metrics = evaluate_trained(*engine_, *held_out);
    record_.epochs[epoch].validation = metrics;
    if (patience_ && (!record_.best || metrics.loss < record_.best->loss))
      record_.best = {epoch, metrics.loss, engine_->state().parameters};
  }
  // The file lists every epoch, so in a long run of short ones, writing is held to a tenth of the time.
  constexpr int kEpochsAlwaysWritten = 100;
  const double now = clock_.seconds();
  has_unwritten_epochs_ = epoch >= kEpochsAlwaysWritten && now < next_write_;
  if (checkpoint_.empty() || has_unwritten_epochs_) return;
  write_checkpoint(checkpoint_);
  next_write_ = now + 10 * (clock_.seconds() - now);
}

Ending Training::run(Callbacks callbacks) {
  callbacks.end_epoch = [this, then = std::move(callbacks.end_epoch)](int epoch, const EpochResult& result) {
    end_epoch(epoch);
    if (then) then(epoch, result);
  };
  callbacks.is_enough = [this](int epoch) {
    return patience_ && record_.best && epoch - record_.best->epoch > *patience_;
  };
  const Ending ending = train_epochs(*engine_, record_.epochs, callbacks);
  if ((ending == Ending::kStopped || has_unwritten_epochs_) && !checkpoint_.empty())
    write_checkpoint(checkpoint_);
  if (ending == Ending::kFinished && record_.best) engine_->load({record_.best->parameters, {}, {}});
  if (ending == Ending::kFinished) require_no_worse(*engine_, plan_, record_.epochs);
  return ending;
}

Assessment Training::assess(const Dataset& data) {
  const TestViews views = views_of(plan_.schema);
  std::optional<AveragingPredictor> averaging;
  Predictor& predictor =
      views.count() > 1 ? averaging.emplace(engine_->predictor(), views) : engine_->predictor();
  Assessment result = nnladder::assess(predictor, data, plan_.schema, plan_.job.recipe.loss);
  if (!std::isfinite(result.metrics.loss) && engine_->widen()) {
    result = assess(data);
    engine_->say_so("in scoring");
  }
  require_finite(result.metrics);
  return result;
}

void Training::write_checkpoint(const Path& path) {
  if (record_.data_fingerprint.empty()) record_.data_fingerprint = plan_.data_fingerprint();
  require_finite(*engine_);  // if the last update diverged, the old checkpoint is worth more
  record_.stage = stage();
  record_.precision = precision();
  save_checkpoint(path, plan_.job.model, plan_.schema, engine_->state(), record_);
}

TrainedNetwork Training::network() const { return network_of(*engine_, plan_.schema); }

TrainedNetwork network_of(const Engine& engine, const Schema& schema) {
  const Job& job = engine.job();
  TrainedNetwork network{job.model, schema, engine.state().parameters, job.precision == Precision::kFp64};
  if (!std::ranges::all_of(network.parameters, [](double value) { return std::isfinite(value); }))
    throw Divergence("training diverged: some weights are not finite; try a lower " +
                     setting("learning_rate"));
  return network;
}

}  // namespace nnladder
