#include "app/trained.hpp"

#include <fmt/format.h>

#include "app/plan.hpp"
#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"

namespace nnladder {

Trained Trained::from(const WeightsFile& file, const std::string& model_flag, const Dataset& example) {
  const auto outputs = static_cast<std::size_t>(file.outputs());
  Schema schema = file.schema().value_or(Schema());
  if (!file.schema()) {
    schema = schema_of(example, false);
    if (example.target_width == 0 && schema.classes.size() != outputs) {
      schema.classes.clear();
      for (std::size_t i = 0; i < outputs && outputs > 1; ++i) schema.classes.push_back(std::to_string(i));
    }
  }
  Model model = model_for(model_flag, &file, schema.shape, static_cast<int>(outputs));
  std::vector<double> parameters = file.parameters(model);
  const std::size_t described = std::max(schema.classes.size(), schema.targets.means.size());
  if (described != 0 && described != static_cast<std::size_t>(model.outputs())) {
    throw InputError(fmt::format("{}: describes {} outputs, but its model has {}", file.name(), described,
                                 model.outputs()));
  }
  return {std::move(model), std::move(schema), std::move(parameters)};
}

std::vector<double> Trained::logits(const Dataset& data, const Options& options, const Stages& stages) const {
  // A few samples are done on the CPU before a GPU has even started.
  constexpr double kWorthAGpu = 2e10;
  double work = 0;
  for (const Layer& layer : model.layers) work += 1.0 * data.count * layer.out.size() * layer.fan_in;
  const bool has_cpu_stage = stages.front().name.starts_with("v1");
  const bool stays_on_cpu = options.stage == "auto" && !options.precision && options.device == 0 &&
                            has_cpu_stage && work < kWorthAGpu;

  // An engine sizes its buffers by its training data. It gets one batch, which it never trains on.
  std::vector<int> batch(std::min(data.count, 256));
  const Dataset like = select(data, batch);
  Job job{model, {.batch = like.count}, &like, Precision::kFp32, options.threads, options.device};
  const Choice choice = choose_stage(stages, stays_on_cpu ? "v1" : options.stage, options.precision, job);
  job.precision = choice.precision;
  const std::unique_ptr<Engine> engine = choice.stage->make(job);
  engine->load({parameters, {}, {}});
  return logits_of(*engine, data);
}

std::vector<Answer> Trained::answers(const std::vector<double>& logits) const {
  const int outputs = model.outputs();
  std::vector<Answer> answers;
  for (const double* row = logits.data(); row != logits.data() + logits.size(); row += outputs) {
    Answer answer{"", 0, {row, row + outputs}};
    if (!schema.classes.empty()) {
      const int best = index_of_largest(row, outputs);
      answer.label = schema.classes[best];
      answer.probability = ends_in_softmax() ? row[best] : std::exp(row[best] - log_sum_exp(row, outputs));
    }
    for (std::size_t i = 0; i < schema.targets.means.size(); ++i) {
      answer.values[i] = row[i] * schema.targets.deviations[i] + schema.targets.means[i];
    }
    answers.push_back(std::move(answer));
  }
  return answers;
}

}  // namespace nnladder
