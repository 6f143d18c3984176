// What stages.cu asks of v4.ensemble.
#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v4 {

std::unique_ptr<Cohort> make_cohort(std::span<const Cohort::Run> runs);
std::unique_ptr<Engine> make_ensemble_engine(const Job& job);  // one member alone
bool is_cohort_faster(const Job& job, int runs, int members);

// For an ensemble of MLPs in FP32. Null if it does not take these.
std::unique_ptr<Predictor> make_mixture(const PredictorSpec& spec, std::span<const TrainedMember> members);

}  // namespace nnladder::v4
