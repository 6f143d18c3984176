#include "app/plan.hpp"

#include <fmt/format.h>

#include <future>

#include "app/output.hpp"
#include "common/data/classes.hpp"
#include "common/error.hpp"
#include "common/model/weights_file.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

Recipe recipe_from(const Options& options, Recipe recipe, const Dataset& data) {
  const bool was_sgd = recipe.optimizer == Optimizer::kSgd;
  recipe.optimizer = options.optimizer.value_or(recipe.optimizer);
  const bool sgd = recipe.optimizer == Optimizer::kSgd;
  if (sgd != was_sgd) recipe.rate = sgd ? Recipe().rate : 1e-3;  // the preset's would be far off
  if (recipe.optimizer == Optimizer::kAdamW) recipe.weight_decay = 0.01;
  if (!sgd && std::ranges::any_of(options.momenta, [](double momentum) { return momentum != 0; }))
    throw InputError("--momentum is SGD's; Adam takes --betas");
  if (!options.betas.empty()) {
    if (sgd) throw InputError("--betas is Adam's; add --optimizer adam, or use --momentum");
    if (options.betas.size() != 2) throw InputError("--betas takes two numbers, such as 0.9,0.999");
    recipe.beta1 = options.betas[0];
    recipe.beta2 = options.betas[1];
  }
  recipe.epochs = options.epochs.value_or(recipe.epochs);
  recipe.batch = options.batch.value_or(recipe.batch);
  if (!options.rates.empty()) recipe.rate = options.rates.front();
  if (!options.momenta.empty()) recipe.momentum = options.momenta.front();
  if (!options.weight_decays.empty()) recipe.weight_decay = options.weight_decays.front();
  recipe.schedule = options.schedule.value_or(recipe.schedule);
  recipe.loss = options.loss.value_or(data.has_classes() ? recipe.loss : Loss::kMse);
  recipe.initialization = options.initialization.value_or(recipe.initialization);
  recipe.seed = options.seed;
  recipe.shuffle = !options.no_shuffle;
  if (recipe.loss == Loss::kCrossEntropy && !data.has_classes()) {
    throw InputError("cross-entropy needs classes, but the targets are real numbers; use --loss mse");
  }
  return recipe;
}

void choose_model(Job& job, const Options& options, const std::optional<WeightsFile>& weights) {
  const Dataset& data = *job.data;
  std::string text = lowercase(options.model);
  if (text.empty() && weights) {
    text = weights->layers().value_or("");
    if (text.empty())
      throw InputError(fmt::format("{}: does not say its layers; give --model", options.weights));
  }
  const std::optional<Preset> preset = find_preset(text.empty() ? "mlp" : text);
  job.recipe = recipe_from(options, preset ? preset->recipe : Recipe(), data);
  job.model = parse_model(preset ? preset->layers(data.outputs()) : text, data.shape);
  if (job.model.outputs() != data.outputs()) {
    throw InputError(fmt::format(
        "the model has {} outputs, but the data has {} {}; end the model with dense{}", job.model.outputs(),
        data.outputs(), data.has_classes() ? "classes" : "targets", data.outputs()));
  }
  if (job.recipe.loss == Loss::kCrossEntropy && job.model.layers.back().kind == LayerKind::kSoftmax) {
    job.model.layers.pop_back();
    print_note("cross-entropy includes the last softmax, so it is applied once");
  }
}

void fit_data_to(const WeightsFile& weights, const std::string& name, TrainingData& data) {
  if (const std::optional<Shape>& input = weights.input(); input && *input != data.train.shape) {
    throw InputError(fmt::format("{}: was trained on {} samples, but these are {}", name, describe(*input),
                                 describe(data.train.shape)));
  }
  if (!weights.classes().empty() && data.train.has_classes()) {
    relabel(data.train, weights.classes());
    relabel(data.test, weights.classes());
  }
}

Plan load_plan(const Options& options) {
  const Stopwatch stopwatch;
  std::optional<WeightsFile> weights;
  if (!options.weights.empty()) weights.emplace(options.weights);
  TrainingData data = load_training_data(options.data);
  for (const std::string& note : data.notes) print_note(note);
  if (weights) fit_data_to(*weights, options.weights, data);

  Plan plan;
  if (options.limit) keep_first(data.train, *options.limit);
  if (options.validation) {
    if (*options.validation >= data.train.count) {
      throw InputError(fmt::format("--validation {} leaves none of the {} samples to train on",
                                   *options.validation, data.train.count));
    }
    plan.validation = hold_out(data.train, *options.validation);
  }
  plan.train = std::make_unique<Dataset>(std::move(data.train));
  plan.test = std::move(data.test);
  plan.job.data = plan.train.get();
  plan.job.threads = options.threads;
  plan.job.device = options.device;
  choose_model(plan.job, options, weights);
  plan.start = weights ? State{weights->parameters(plan.job.model), {}, {}}
                       : initial_state(plan.job.model, plan.job.recipe.initialization, plan.job.recipe.seed);
  plan.load_seconds = stopwatch.seconds();
  return plan;
}

}  // namespace

Plan make_plan(const Options& options, const Stages& stages) {
  const Stage& likeliest = *stages_named(stages, options.stage).front();
  // Creating a CUDA context takes longer than unpacking MNIST, so the two run side by side.
  std::future<Plan> loading = std::async(std::launch::async, load_plan, std::cref(options));
  const Stopwatch stopwatch;
  likeliest.obstacle(likeliest.precisions.front(), options.device);
  const double device_seconds = stopwatch.seconds();
  Plan plan = loading.get();
  plan.device_seconds = device_seconds;
  return plan;
}

const Stage& choose_for(Job& job, const Options& options, const Stages& stages) {
  const Choice choice = choose_stage(stages, options.stage, options.precision, job);
  // Whoever names a second card does not want the CPU in its place.
  if (options.device > 0 && !choice.note.empty() && choice.stage->name.starts_with("v1."))
    throw InputError(choice.note);
  if (!choice.note.empty()) print_note(fmt::format("{}; using {}", choice.note, choice.stage->name));
  job.precision = choice.precision;
  return *choice.stage;
}

void save_trained(const Path& path, const Engine& engine, const Plan& plan) {
  save_weights(path, plan.job.model, engine.state().parameters, plan.train->classes,
               plan.job.precision == Precision::kFp64);
}

}  // namespace nnladder
