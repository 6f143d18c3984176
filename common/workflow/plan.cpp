#include "app/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>

#include "app/output.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

Recipe recipe_from(const Options& options, Recipe recipe, const Dataset& data) {
  const Optimizer before = recipe.optimizer;
  const bool was_sgd = before == Optimizer::kSgd;
  recipe.optimizer = options.optimizer.value_or(recipe.optimizer);
  const bool sgd = recipe.optimizer == Optimizer::kSgd;
  if (sgd != was_sgd) recipe.rate = sgd ? Recipe().rate : 1e-3;  // the preset's would be far off
  if (recipe.optimizer == Optimizer::kAdamW && before != Optimizer::kAdamW) recipe.weight_decay = 0.01;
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
  recipe.seed = options.seed.value_or(recipe.seed);
  if (options.no_shuffle) recipe.shuffle = false;
  if (recipe.loss == Loss::kCrossEntropy && !data.has_classes()) {
    throw InputError("cross-entropy needs classes, but the targets are real numbers; use --loss mse");
  }
  return recipe;
}

// On resuming, flags may repeat the recipe and change the number of epochs, but nothing else.
void resume(Plan& plan, const Options& options, const WeightsFile& file) {
  const RunRecord record = record_of(file);
  const auto refuse = [&](const std::string& how) {
    throw InputError(fmt::format("{}: was trained {}", file.name(), how));
  };
  if (plan.job.model.text() != file.layers())
    refuse(fmt::format("as the model {}, not {}", file.layers(), plan.job.model.text()));
  if (const std::string now = fingerprint(*plan.train); now != record.data_fingerprint) {
    refuse(fmt::format("on other data: {} ({}), not {} ({}); give the same --data, --limit and --validation",
                       record.data_path, record.data_fingerprint, options.data.path, now));
  }
  if (const auto found = differences(record.recipe, plan.job.recipe); !found.empty())
    refuse(fmt::format("with {}", fmt::join(found, "; ")));
  if (record.epochs.size() > static_cast<std::size_t>(plan.job.recipe.epochs)) {
    refuse(fmt::format("for {} epochs already, which is more than --epochs", record.epochs.size()));
  }
  plan.start = state_of(file, plan.job.model);
  plan.resumed = record;
}

void choose_model(Plan& plan, const Options& options, const std::optional<WeightsFile>& weights) {
  Job& job = plan.job;
  const Dataset& data = *job.data;
  Recipe base = find_preset(options.model.empty() && !weights ? "mlp" : lowercase(options.model))
                    .value_or(Preset())
                    .recipe;
  // The presets' recipes are for classifying images: too few steps for a small table, too bold for MSE.
  const bool is_table = data.shape.is_vector() && data.bytes.empty();
  if ((is_table || !data.has_classes()) && base.schedule == Schedule::kOneCycle)
    base = table_recipe(data.count);
  if (weights && !options.resume.empty()) base = record_of(*weights).recipe;
  job.recipe = recipe_from(options, base, data);
  job.model = model_for(options.model, weights ? &*weights : nullptr, data.shape, data.outputs());
  if (job.model.outputs() != data.outputs()) {
    throw InputError(fmt::format(
        "the model has {} outputs, but the data has {} {}; end the model with dense{}", job.model.outputs(),
        data.outputs(), data.has_classes() ? "classes" : "targets", data.outputs()));
  }
  if (job.recipe.loss == Loss::kCrossEntropy && job.model.layers.back().kind == LayerKind::kSoftmax) {
    job.model.layers.pop_back();
    plan.notes.emplace_back("cross-entropy includes the last softmax, so it is applied once");
  }
}

Plan load_plan(const Options& options) {
  const Stopwatch stopwatch;
  if (!options.weights.empty() && !options.resume.empty())
    throw InputError("give --weights or --resume, not both");
  std::optional<WeightsFile> weights;
  if (const std::string& file = options.resume.empty() ? options.weights : options.resume; !file.empty())
    weights.emplace(file);
  DataRequest request = options.data;
  request.reading.regression = options.loss == Loss::kMse;
  if (const std::optional<Schema> schema = weights ? weights->schema() : std::nullopt) {
    request.reading = schema->read_options();
    request.reading.label = options.data.reading.label;
  }
  Plan plan = plan_for(options, load_training_data(request), weights);
  plan.load_seconds = stopwatch.seconds();
  return plan;
}

}  // namespace

Model model_for(const std::string& flag, const WeightsFile* weights, const Shape& input, int outputs) {
  const std::string text = !flag.empty() ? lowercase(flag) : (weights != nullptr ? weights->layers() : "mlp");
  if (text.empty())
    throw InputError(fmt::format("{}: does not say its layers; give --model", weights->name()));
  const std::optional<Preset> preset = find_preset(text);
  return parse_model(preset ? preset->layers(outputs) : text, input);
}

Plan plan_for(const Options& options, TrainingData data, const std::optional<WeightsFile>& weights) {
  Plan plan;
  plan.notes = std::move(data.notes);
  if (options.limit) keep_first(data.train, *options.limit);
  if (options.validation || options.needs_validation) {
    constexpr int kOneIn = 10;
    const int count = options.validation.value_or(std::max(1, data.train.count / kOneIn));
    if (count >= data.train.count) {
      throw InputError(
          fmt::format("--validation {} leaves none of the {} samples to train on", count, data.train.count));
    }
    plan.validation = hold_out(data.train, count);
    if (!options.validation)
      plan.notes.push_back(fmt::format("ranking by {} held-out training samples (--validation)", count));
  }
  // Weights from PyTorch were trained on the data as it is.
  plan.schema = (weights ? weights->schema() : std::nullopt).value_or(schema_of(data.train, !weights));
  conform(data.train, plan.schema);
  conform(data.test, plan.schema);
  if (plan.validation) conform(*plan.validation, plan.schema);

  plan.train = std::make_unique<Dataset>(std::move(data.train));
  plan.test = std::move(data.test);
  plan.job.data = plan.train.get();
  plan.job.threads = options.threads;
  plan.job.device = options.device;
  choose_model(plan, options, weights);
  if (!weights) {
    plan.start = initial_state(plan.job.model, plan.job.recipe.initialization, plan.job.recipe.seed);
  } else if (options.resume.empty()) {
    plan.start.parameters = weights->parameters(plan.job.model);
  } else {
    resume(plan, options, *weights);
  }
  return plan;
}

Plan make_plan(const Options& options, const Stages& stages) {
  const Stage& likeliest = *stages_named(stages, options.stage).front();
  // Creating a CUDA context takes longer than unpacking MNIST, so the two run side by side.
  std::future<Plan> loading = std::async(std::launch::async, load_plan, std::cref(options));
  const Stopwatch stopwatch;
  likeliest.obstacle(likeliest.precisions.front(), options.device);
  const double device_seconds = stopwatch.seconds();
  Plan plan = loading.get();
  plan.device_seconds = device_seconds;
  for (const std::string& note : plan.notes) print_note(note);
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
  save_contents(path, weights_contents(plan.job.model, plan.schema, engine.state().parameters),
                plan.job.precision == Precision::kFp64);
}

}  // namespace nnladder
