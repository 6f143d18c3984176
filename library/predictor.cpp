#include "common/workflow/inputs.hpp"
#include "library/contents.hpp"
#include "library/inputs.hpp"

namespace nnladder {
namespace {

void require_finite(const double* logits, int outputs, int sample) {
  if (!std::all_of(logits, logits + outputs, [](double value) { return std::isfinite(value); }))
    throw InputError(
        fmt::format("sample {} has no answer: its values are too large for the model", sample + 1));
}

Prediction prediction_of(const TrainedNetwork& network, int sample, const double* logits) {
  require_finite(logits, network.model().outputs(), sample);
  Answer answer = network.answer(logits);
  return {std::move(answer.label), answer.probability, std::move(answer.values)};
}

Evaluation evaluate_by(const Scorer& scorer, SharedDataset data, const std::string& loss, Notes notes) {
  Evaluation evaluation =
      evaluation_of(scorer.assess(std::move(data), choice_named<Loss>("loss", loss), notes));
  for (const Message& note : notes) evaluation.notes.push_back(note.text());
  return evaluation;
}

struct StoppedByObserver : std::exception {};

}  // namespace

Evaluation evaluation_of(Assessment result) {
  const bool has_classes = !result.classes.empty();
  Evaluation evaluation{result.samples,
                        scores_of(result.metrics, has_classes),
                        {},
                        {},
                        std::move(result.confusion),
                        has_classes ? std::nullopt : std::optional(result.rmse)};
  for (const auto [samples, correct, predicted] : result.classes) {
    evaluation.class_samples.push_back(samples);
    evaluation.class_correct.push_back(correct);
    evaluation.class_predicted.push_back(predicted);
  }
  evaluation.log_loss = result.log_loss;
  evaluation.auc = result.auc;
  return evaluation;
}

Network::Predictor::Predictor(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

const Network::Predictor::Contents& Network::Predictor::contents() const {
  return require_contents(contents_, "this Predictor is empty; get one from Network::predictor");
}

std::string Network::Predictor::stage() const { return contents().stage(); }
std::string Network::Predictor::precision() const { return std::string(name_of(contents().precision())); }
std::string Network::Predictor::device() const { return contents().device(); }

std::vector<Prediction> Network::Predictor::predict(Features features) const {
  const TrainedNetwork& network = contents().network();
  const auto [samples, count] = samples_of(features, network.schema.raw_shape());
  std::vector<Prediction> predictions(count);
  contents().predict_raw(samples, count, row_by_row(network.model(), [&](int sample, const double* logits) {
                           predictions[sample] = prediction_of(network, sample, logits);
                         }));
  return predictions;
}

std::vector<int> Network::Predictor::classify(Features features) const {
  const TrainedNetwork& network = contents().network();
  if (!network.has_classes()) throw InputError("the network predicts real numbers, not classes; use predict");
  const auto [samples, count] = samples_of(features, network.schema.raw_shape());
  const int outputs = network.model().outputs();
  std::vector<int> labels(count);
  contents().predict_raw(samples, count, row_by_row(network.model(), [&](int sample, const double* logits) {
                           require_finite(logits, outputs, sample);
                           labels[sample] = index_of_largest(logits, outputs);
                         }));
  return labels;
}

std::vector<double> Network::Predictor::outputs(Inputs inputs, const Observer& observer,
                                                const Reading& reading) const {
  const TrainedNetwork& network = contents().network();
  const std::size_t width = network.model().outputs();
  const int count = count_samples(inputs);
  std::vector<double> result(count * width);
  const LogitSink write_rows = row_by_row(network.model(), [&](int sample, const double* logits) {
    require_finite(logits, network.model().outputs(), sample);
    std::ranges::copy(network.has_classes() ? network.probabilities(logits) : network.answer(logits).values,
                      &result[sample * width]);
  });
  const LogitSink sink = [&](int first, std::span<const double> logits) {
    if (observer.stop && observer.stop()) throw StoppedByObserver();
    write_rows(first, logits);
  };
  try {
    if (const std::optional<Samples> bytes = readable_in_place(inputs, network.schema)) {
      contents().predict_raw(*bytes, count, sink);
      return result;
    }
    Notes notes;
    Dataset data = dataset_like(std::move(inputs), network.schema, overrides_of(reading));
    conform_input(data, network.schema, notes);
    for (const Message& note : notes) {
      if (observer.note) observer.note(note.text());
    }
    contents().predict(data, sink);
    return result;
  } catch (const StoppedByObserver&) {
    return {};
  }
}

std::vector<NamedPrediction> Network::Predictor::predict_files(
    const std::vector<std::string>& paths, bool raw, const std::string& label,
    const std::function<void(const std::string&)>& note, const Reading& reading) const {
  const TrainedNetwork& network = contents().network();
  Notes notes;
  std::vector<InputGroup> groups =
      read_inputs({paths, label, raw, "", overrides_of(reading)}, network.schema, notes);
  conform(groups, network.schema, notes);
  for (const Message& message : notes) {
    if (note) note(message.text());
  }
  std::vector<NamedPrediction> predictions;
  for (const InputGroup& group : groups) {
    contents().predict(
        group.data, row_by_row(network.model(), [&](int sample, const double* logits) {
          predictions.push_back({group.name_of(sample), prediction_of(network, sample, logits)});
        }));
  }
  return predictions;
}

Evaluation Network::Predictor::evaluate(const Data& data, const std::string& loss) const {
  const SplitData splits = data.contents().for_model(contents().network().schema, false);
  return evaluate_by(contents(), splits.test ? splits.test : splits.train, loss, {});
}

Evaluation Network::Predictor::evaluate_file(const std::string& path, const std::string& label,
                                             const std::string& loss, const Reading& reading) const {
  const TrainedNetwork& network = contents().network();
  Notes notes;
  TestData test = read_labelled({{path}, label, false, "", overrides_of(reading)}, network.schema,
                                network.model().outputs(), notes);
  return evaluate_by(contents(), share(std::move(test.data)), loss, std::move(notes));
}

}  // namespace nnladder
