#include "common/workflow/scorer.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/data/conform.hpp"
#include "common/data/drift.hpp"
#include "common/error.hpp"
#include "common/train/mixing.hpp"
#include "common/train/test_views.hpp"
#include "common/workflow/prepare.hpp"

namespace nnladder {
namespace {

constexpr int kValuesConformedAtOnce = 1 << 22;

}  // namespace

Scorer::Scorer(std::shared_ptr<const TrainedNetwork> network, const Placement& placement,
               const Stages& stages, const TestViewChanges& test_views)
    : network_(std::move(network)) {
  validate(placement);
  const std::vector<TrainedMember>& members = network_->members;
  std::vector<MixingPredictor::Member> each;
  for (std::size_t i = 0; i < members.size() && !plain_; ++i) {
    PredictorSpec spec{members[i].model, network_->schema.bytes, Precision::kFp32, placement.threads,
                       placement.device};
    const Choice choice =
        choose_predictor(stages, placement.stage, placement.precision, spec, network_->has_classes());
    spec.precision = choice.precision;
    if (i == 0) stage_ = choice.stage->name;
    if (i == 0 && members.size() > 1 && choice.stage->make_mixture)
      plain_ = choice.stage->make_mixture(spec, members);
    if (!plain_)
      each.push_back({choice.stage->make_predictor(spec, members[i].parameters), members[i].share});
  }
  if (!plain_)
    plain_ = each.size() == 1 ? each.front().predictor : std::make_shared<MixingPredictor>(std::move(each));
  const TestViews views = test_views.applied_to(views_of(network_->schema));
  predictor_ = views.count() > 1 ? std::make_shared<AveragingPredictor>(*plain_, views) : plain_;
}

void Scorer::predict(const Dataset& data, const LogitSink& sink) const {
  const std::scoped_lock lock(mutex_);
  predictor_->predict(data.samples(), data.count, sink);
}

void Scorer::predict_raw(const Samples& samples, int count, const LogitSink& sink) const {
  const Schema& schema = network_->schema;
  if (schema.bytes && samples.bytes != nullptr) {
    const std::scoped_lock lock(mutex_);
    Samples scaled = samples;
    scaled.byte_scale = byte_scale_of(schema);
    return predictor_->predict(scaled, count, sink);
  }
  const int most = std::max(1, kValuesConformedAtOnce / samples.features);
  for (int done = 0; done < count; done += most) {
    Dataset part = copy_features(samples, schema.raw_shape(), done, std::min(most, count - done));
    conform(part, schema);
    predict(part, [&](int first, std::span<const double> logits) { sink(done + first, logits); });
  }
}

Assessment Scorer::assess(SharedDataset data, std::optional<Loss> loss, Notes& notes) const {
  const Schema& schema = network_->schema;
  if (schema.summaries.empty() && !schema.range) {
    data = conformed(std::move(data), schema);
  } else {
    Dataset own_copy = own(std::move(data));
    take_model_columns(own_copy, schema, notes);
    note_drift(own_copy, schema, notes);
    conform(own_copy, schema);
    data = share(std::move(own_copy));
  }
  data = without_far_samples(std::move(data), schema, notes);
  if (data->outputs() != network_->model().outputs()) {
    throw InputError(fmt::format("the model has {} outputs, but the data has {} targets",
                                 network_->model().outputs(), data->outputs()));
  }
  const Loss usual =
      data->has_classes() && !network_->model().ends_in_softmax() ? Loss::kCrossEntropy : Loss::kMse;
  Assessment result = assess_conformed(*data, data->has_classes() ? loss.value_or(usual) : usual,
                                       /*scores_probabilities=*/true);
  if (!std::isfinite(result.metrics.loss))
    throw InputError("the model's answers overflow on this data; is it scaled as the training data was?");
  return result;
}

Assessment Scorer::assess_conformed(const Dataset& data, Loss loss, bool scores_probabilities) const {
  const std::scoped_lock lock(mutex_);
  return nnladder::assess(*predictor_, data, loss, scores_probabilities);
}

}  // namespace nnladder
