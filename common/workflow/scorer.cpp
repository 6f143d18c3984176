#include "common/workflow/scorer.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/error.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kMostClassesCounted = 2000;
constexpr int kValuesConformedAtOnce = 1 << 22;

void count_class(int truth, int predicted, Assessment& result) {
  ++result.classes[truth].samples;
  result.classes[truth].correct += static_cast<int>(predicted == truth);
  if (!result.confusion.empty()) ++result.confusion[truth][predicted];
}

double squared_error(const Samples& samples, int sample, const double* logits, const Scaling& scaling) {
  double sum = 0;
  for (int i = 0; i < samples.outputs; ++i)
    sum += std::pow(
        (logits[i] - samples.target(sample, i)) * (scaling.deviations.empty() ? 1 : scaling.deviations[i]),
        2);
  return sum;
}

}  // namespace

Scorer::Scorer(std::shared_ptr<const TrainedNetwork> network, const Placement& placement,
               const Stages& stages)
    : network_(std::move(network)) {
  validate(placement);
  PredictorSpec spec{network_->model, network_->schema.bytes, Precision::kFp32, placement.threads,
                     placement.device};
  const Choice choice =
      choose_predictor(stages, placement.stage, placement.precision, spec, network_->has_classes());
  spec.precision = choice.precision;
  stage_ = choice.stage->name;
  predictor_ = choice.stage->make_predictor(spec, network_->parameters);
}

void Scorer::predict(const Dataset& data, const LogitSink& sink) const {
  const std::scoped_lock lock(mutex_);
  predictor_->predict(data.samples(), data.count, sink);
}

void Scorer::predict_raw(const Samples& samples, int count, const LogitSink& sink) const {
  const Schema& schema = network_->schema;
  if (schema.bytes && samples.bytes != nullptr) {
    const std::scoped_lock lock(mutex_);
    return predictor_->predict(samples, count, sink);
  }
  const int most = std::max(1, kValuesConformedAtOnce / samples.features);
  for (int done = 0; done < count; done += most) {
    Dataset part = copy_features(samples, schema.shape, done, std::min(most, count - done));
    conform(part, schema);
    predict(part, [&](int first, std::span<const double> logits) { sink(done + first, logits); });
  }
}

Assessment Scorer::assess(SharedDataset data, std::optional<Loss> loss) const {
  data = conformed(std::move(data), network_->schema);
  if (data->outputs() != network_->model.outputs()) {
    throw InputError(fmt::format("the model has {} outputs, but the data has {} targets",
                                 network_->model.outputs(), data->outputs()));
  }
  const std::size_t classes = data->classes.size();
  const Loss usual = classes > 0 && !network_->ends_in_softmax() ? Loss::kCrossEntropy : Loss::kMse;
  Assessment result;
  result.samples = data->count;
  result.classes.resize(classes);
  if (classes <= kMostClassesCounted) result.confusion.assign(classes, std::vector<int>(classes));
  double squares = 0;
  const Samples samples = data->samples();
  const LogitSink tally = row_by_row(network_->model, [&](int sample, const double* logits) {
    if (classes > 0)
      return count_class(samples.labels[sample], index_of_largest(logits, samples.outputs), result);
    squares += squared_error(samples, sample, logits, network_->schema.targets);
  });
  const std::scoped_lock lock(mutex_);
  result.metrics =
      evaluate(*predictor_, samples, data->count, classes > 0 ? loss.value_or(usual) : usual, tally);
  result.rmse = std::sqrt(squares / data->count / data->outputs());
  return result;
}

}  // namespace nnladder
