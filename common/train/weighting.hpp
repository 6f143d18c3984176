// A job's label smoothing, class weights and sample weights, as each batch's loss takes them.
#pragma once

#include <numeric>
#include <vector>

#include "common/train/job.hpp"

namespace nnladder {

template <class T>
class Weighting {
 public:
  explicit Weighting(const Job& job)
      : labels_(job.data->labels.data()),
        of_samples_(job.data->weights),
        to_mean_of_one_(of_samples_.size() / std::accumulate(of_samples_.begin(), of_samples_.end(), 1e-300)),
        of_any_batch_{static_cast<T>(1 - job.recipe.label_smoothing),
                      static_cast<T>(job.recipe.label_smoothing / job.model.outputs())} {
    for (const double weight : job.recipe.class_weights.of(*job.data))
      of_class_.push_back(static_cast<T>(weight));
  }

  const std::vector<T>& of_class() const { return of_class_; }  // empty without class weights

  // Without the class weights.
  const TargetWeights<T>& of_any_batch() const { return of_any_batch_; }

  TargetWeights<T> of(const Batch& batch) const {
    if (of_class_.empty()) return of_any_batch_;
    double sum = 0;
    for (int row = 0; row < batch.rows; ++row) sum += of_class_[labels_[batch.sample(row)]];
    return {of_any_batch_.kept, of_any_batch_.spread, of_class_.data(),
            static_cast<T>(sum > 0 ? batch.rows / sum : 0)};
  }

  // Their mean over the data is 1, so their unit does not change the learning rate.
  double to_mean_of_one() const { return to_mean_of_one_; }
  float of_sample(int sample) const {
    return of_samples_.empty() ? 1 : static_cast<float>(of_samples_[sample] * to_mean_of_one_);
  }

 private:
  const std::int32_t* labels_;
  std::span<const double> of_samples_;
  double to_mean_of_one_;
  TargetWeights<T> of_any_batch_;
  std::vector<T> of_class_;
};

}  // namespace nnladder
