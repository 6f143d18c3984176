// A job's label smoothing and class weights, as each batch's loss takes them.
#pragma once

#include <vector>

#include "common/data/classes.hpp"
#include "common/train/job.hpp"

namespace nnladder {

template <class T>
class Weighting {
 public:
  explicit Weighting(const Job& job)
      : labels_(job.data->labels.data()),
        of_any_batch_{static_cast<T>(1 - job.recipe.label_smoothing),
                      static_cast<T>(job.recipe.label_smoothing / job.model.outputs())} {
    if (job.recipe.class_weights == ClassWeights::kNone) return;
    for (const auto size : class_sizes(*job.data))
      of_class_.push_back(static_cast<T>(size > 0 ? 1.0 * job.data->count / job.model.outputs() / size : 0));
  }

  const std::vector<T>& of_class() const { return of_class_; }  // empty without class weights

  // Without the class weights.
  const TargetWeights<T>& of_any_batch() const { return of_any_batch_; }

  TargetWeights<T> of(const Batch& batch) const {
    if (of_class_.empty()) return of_any_batch_;
    double sum = 0;
    for (int row = 0; row < batch.rows; ++row) sum += of_class_[labels_[batch.sample(row)]];
    return {of_any_batch_.kept, of_any_batch_.spread, of_class_.data(), static_cast<T>(batch.rows / sum)};
  }

 private:
  const std::int32_t* labels_;
  TargetWeights<T> of_any_batch_;
  std::vector<T> of_class_;
};

}  // namespace nnladder
