#include "nnladder/nnladder.hpp"

#include <fmt/format.h>

#include "app/plan.hpp"
#include "app/trained.hpp"
#include "common/error.hpp"
#include "library/all_stages.hpp"

namespace nnladder {

struct Data::Contents : TrainingData {};
struct Network::Contents : Trained {};

Data Data::load(const std::string& path, const std::string& label) {
  DataRequest request;
  request.path = path;
  request.reading.label = label;
  Data data;
  data.contents_ = std::make_shared<Contents>(Contents{load_training_data(request)});
  return data;
}

int Data::size() const { return contents_->train.count; }
int Data::test_size() const { return contents_->test.count; }

std::vector<float> Data::test_sample(int index) const {
  if (index < 0 || index >= test_size()) throw InputError(fmt::format("there is no test sample {}", index));
  const Dataset sample = select(contents_->test, std::vector{index});
  return sample.bytes.empty() ? sample.floats : std::vector<float>(sample.bytes.begin(), sample.bytes.end());
}

Network Network::train(const Data& data, const Settings& settings) {
  if (settings.epochs.value_or(0) < 0 || settings.batch.value_or(1) < 1 ||
      !(settings.learning_rate.value_or(0) >= 0)) {
    throw InputError("epochs and learning_rate must be at least 0, and batch at least 1");
  }
  Options options;
  options.model = settings.model;
  options.epochs = settings.epochs;
  options.batch = settings.batch;
  options.seed = settings.seed;
  if (settings.learning_rate) options.rates = {*settings.learning_rate};
  Plan plan = plan_for(options, *data.contents_, std::nullopt);

  const Stages stages = all_stages();
  const Choice choice = choose_stage(stages, settings.stage, std::nullopt, plan.job);
  plan.job.precision = choice.precision;
  const std::unique_ptr<Engine> engine = choice.stage->make(plan.job);
  engine->load(plan.start);
  for (int epoch = 0; epoch < plan.job.recipe.epochs; ++epoch) train_epoch(*engine, epoch);
  Network network;
  network.contents_ =
      std::make_shared<Contents>(Contents{{plan.job.model, plan.schema, engine->state().parameters}});
  return network;
}

Network Network::load(const std::string& path) {
  const WeightsFile file(path);
  if (!file.schema())
    throw InputError(path +
                     ": was not written by nnladder; `nnladder train --epochs 0 --weights ... --save ...` "
                     "adds what it lacks");
  Network network;
  network.contents_ = std::make_shared<Contents>(Contents{Trained::from(file, "", {})});
  return network;
}

void Network::save(const std::string& path) const {
  save_contents(path, weights_contents(contents_->model, contents_->schema, contents_->parameters), false);
}

std::vector<Prediction> Network::predict(const std::vector<float>& features) const {
  const std::size_t size = contents_->schema.shape.size();
  if (features.size() % size != 0)
    throw InputError(fmt::format("{} values are not whole samples of {}", features.size(), size));
  std::vector<Prediction> predictions;
  if (features.empty()) return predictions;
  Dataset data;
  data.shape = contents_->schema.shape;
  data.count = static_cast<int>(features.size() / size);
  data.floats = features;
  conform(data, contents_->schema);
  for (Answer& answer : contents_->answers(contents_->logits(data, {}, all_stages()))) {
    predictions.push_back({std::move(answer.label), answer.probability, std::move(answer.values)});
  }
  return predictions;
}

double Network::test_accuracy(const Data& data) const {
  Dataset test = data.contents_->test;
  conform(test, contents_->schema);
  if (!test.has_classes()) throw InputError("real-valued targets have no accuracy");
  return metrics_of(contents_->logits(test, {}, all_stages()), test, Loss::kCrossEntropy).accuracy;
}

}  // namespace nnladder
