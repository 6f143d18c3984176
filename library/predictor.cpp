#include "common/workflow/inputs.hpp"
#include "library/contents.hpp"

namespace nnladder {
namespace {

Prediction prediction_of(Answer answer) {
  return {std::move(answer.label), answer.probability, std::move(answer.values)};
}

Evaluation evaluation_of(const Scorer& scorer, SharedDataset data, const std::string& loss) {
  Assessment result = scorer.assess(std::move(data), choice_named<Loss>("loss", loss));
  const bool has_classes = scorer.network().has_classes();
  Evaluation evaluation{result.samples,
                        scores_of(result.metrics, has_classes),
                        {},
                        {},
                        std::move(result.confusion),
                        has_classes ? std::nullopt : std::optional(result.rmse)};
  for (const auto [samples, correct] : result.classes) {
    evaluation.class_samples.push_back(samples);
    evaluation.class_correct.push_back(correct);
  }
  return evaluation;
}

}  // namespace

Network::Predictor::Predictor(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

const Network::Predictor::Contents& Network::Predictor::contents() const {
  return require_contents(contents_, "this Predictor is empty; get one from Network::predictor");
}

std::string Network::Predictor::stage() const { return contents().stage(); }
std::string Network::Predictor::precision() const { return std::string(name_of(contents().precision())); }
std::string Network::Predictor::device() const { return contents().device(); }

std::vector<Prediction> Network::Predictor::predict(Features features) const {
  const TrainedNetwork& network = contents().network();
  const auto [samples, count] = samples_of(features, network.schema.shape);
  std::vector<Prediction> predictions(count);
  contents().predict_raw(samples, count, row_by_row(network.model, [&](int sample, const double* logits) {
                           predictions[sample] = prediction_of(network.answer(logits));
                         }));
  return predictions;
}

std::vector<int> Network::Predictor::classify(Features features) const {
  const TrainedNetwork& network = contents().network();
  if (!network.has_classes()) throw InputError("the network predicts real numbers, not classes; use predict");
  const auto [samples, count] = samples_of(features, network.schema.shape);
  const int outputs = network.model.outputs();
  std::vector<int> labels(count);
  contents().predict_raw(samples, count, row_by_row(network.model, [&](int sample, const double* logits) {
                           labels[sample] = index_of_largest(logits, outputs);
                         }));
  return labels;
}

std::vector<NamedPrediction> Network::Predictor::predict_files(const std::vector<std::string>& paths,
                                                               bool raw, const std::string& label) const {
  const TrainedNetwork& network = contents().network();
  std::vector<InputGroup> groups = read_inputs({paths, label, raw}, network.schema);
  conform(groups, network.schema);
  std::vector<NamedPrediction> predictions;
  for (const InputGroup& group : groups) {
    contents().predict(
        group.data, row_by_row(network.model, [&](int sample, const double* logits) {
          predictions.push_back({group.name_of(sample), prediction_of(network.answer(logits))});
        }));
  }
  return predictions;
}

Evaluation Network::Predictor::evaluate(const Data& data, const std::string& loss) const {
  const SplitData& splits = data.contents();
  return evaluation_of(contents(), splits.test ? splits.test : splits.train, loss);
}

Evaluation Network::Predictor::evaluate_file(const std::string& path, const std::string& label,
                                             const std::string& loss) const {
  return evaluation_of(contents(),
                       share(load_test_data(path, reading_for(contents().network().schema, label))), loss);
}

}  // namespace nnladder
