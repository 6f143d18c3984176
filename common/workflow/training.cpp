#include "common/workflow/training.hpp"

#include <cmath>

#include "common/error.hpp"

namespace nnladder {

Training::Training(const Plan& plan, const Config& config)
    : plan_(plan),
      checkpoint_(config.checkpoint.empty() ? config.resume : config.checkpoint),
      record_{plan.job.recipe,
              plan.stage->name,
              plan.job.precision,
              plan.job.threads,
              plan.data.name,
              "",
              plan.resumed ? plan.resumed->epochs : History()} {
  if (!checkpoint_.empty()) require_writable(checkpoint_);
  engine_ = plan.stage->make(plan.job);
  engine_->load(plan.start);
  engine_->predictor().warm_up();  // also, a lack of memory for it shows before the training, not after
}

Ending Training::run(Callbacks callbacks) {
  callbacks.end_epoch = [this, then = std::move(callbacks.end_epoch)](int epoch, const EpochResult& result) {
    if (!checkpoint_.empty()) write_checkpoint(checkpoint_);
    if (const SharedDataset& held_out = plan_.validation) {
      record_.epochs[epoch].validation = nnladder::evaluate(engine_->predictor(), held_out->samples(),
                                                            held_out->count, plan_.job.recipe.loss);
    }
    if (then) then(epoch, result);
  };
  const Ending ending = train_epochs(*engine_, record_.epochs, callbacks);
  if (ending == Ending::kStopped && !checkpoint_.empty()) write_checkpoint(checkpoint_);
  return ending;
}

void Training::write_checkpoint(const Path& path) {
  if (record_.data_fingerprint.empty()) record_.data_fingerprint = fingerprint(*plan_.data.train);
  require_finite(*engine_);  // if the last update diverged, the old checkpoint is worth more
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
