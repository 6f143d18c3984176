#include "common/workflow/single_run.hpp"

#include <cmath>

#include "common/error.hpp"
#include "common/train/test_views.hpp"
#include "common/workflow/verdict.hpp"

namespace nnladder {

SingleRun::SingleRun(const Plan& plan, const Config& config, const Note& note)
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
  engine_ = std::make_unique<WideningEngine>(*plan.stage, plan.may_widen_to, plan.job, note);
  engine_->load(plan.start);
  // This way a lack of memory for the predictor shows before the training, and not after.
  if (plan.data.test || plan.validation) engine_->predictor().warm_up();
}

void SingleRun::end_epoch(int epoch) {
  if (const SharedDataset& held = plan_.validation) {
    record_.epochs[epoch].validation =
        patience_ ? keep_if_best(*engine_, *held, epoch, record_.best) : evaluate_trained(*engine_, *held);
  }
  constexpr int kEpochsAlwaysWritten = 100;
  has_unwritten_epochs_ = epoch >= kEpochsAlwaysWritten && !pacer_.is_due();
  if (!checkpoint_.empty() && !has_unwritten_epochs_) pacer_.write([this] { write_checkpoint(checkpoint_); });
}

Ending SingleRun::run(const TrainingCallbacks& given) {
  Callbacks callbacks{given.progress, given.stop};
  callbacks.end_epoch = [&](int epoch, const EpochResult& result) {
    end_epoch(epoch);
    if (given.end_epoch) given.end_epoch(epoch, result);
  };
  callbacks.is_enough = [this](int epoch) { return has_lost_patience(patience_, record_.best, epoch); };
  const Ending ending = train_epochs(*engine_, record_.epochs, callbacks);
  if ((ending == Ending::kStopped || has_unwritten_epochs_) && !checkpoint_.empty())
    write_checkpoint(checkpoint_);
  if (ending == Ending::kFinished && record_.best) engine_->load({record_.best->parameters, {}, {}});
  if (ending == Ending::kFinished)
    require_no_worse(*engine_, {plan_.start, plan_.resumed.has_value(), plan_.is_warm}, record_.epochs);
  return ending;
}

Assessment SingleRun::assess(const Dataset& data) {
  const TestViews views = views_of(plan_.schema);
  std::optional<AveragingPredictor> averaging;
  Predictor& predictor =
      views.count() > 1 ? averaging.emplace(engine_->predictor(), views) : engine_->predictor();
  Assessment result = nnladder::assess(predictor, data, plan_.job.recipe.loss);
  if (!std::isfinite(result.metrics.loss) && engine_->widen()) {
    result = assess(data);
    engine_->say_so("in scoring");
  }
  require_finite(result.metrics);
  return result;
}

void SingleRun::write_checkpoint(const Path& path) {
  if (record_.data_fingerprint.empty()) record_.data_fingerprint = plan_.data_fingerprint();
  require_finite(*engine_);  // if the last update diverged, the old checkpoint is worth more
  record_.stage = stage();
  record_.precision = precision();
  save_contents(path, checkpoint_contents(plan_.job.model, plan_.schema, engine_->state(), record_),
                precision() == Precision::kFp64);
}

TrainedNetwork SingleRun::network() const { return network_of(*engine_, plan_.schema); }

Metrics keep_if_best(Engine& engine, const Dataset& held, int epoch, std::optional<BestEpoch>& best) {
  const Metrics metrics = evaluate_trained(engine, held);
  if (!best || metrics.loss < best->loss) best = {epoch, metrics.loss, engine.state().parameters};
  return metrics;
}

bool has_lost_patience(std::optional<int> patience, const std::optional<BestEpoch>& best, int epoch) {
  return patience && best && epoch - best->epoch > *patience;
}

TrainedNetwork network_of(const Engine& engine, const Schema& schema) {
  const Job& job = engine.job();
  TrainedNetwork network{schema, {{job.model, engine.state().parameters}}, job.precision == Precision::kFp64};
  if (!std::ranges::all_of(network.members.front().parameters,
                           [](double value) { return std::isfinite(value); }))
    throw Divergence("training diverged: some weights are not finite; try a lower " +
                     setting("learning_rate"));
  return network;
}

}  // namespace nnladder
