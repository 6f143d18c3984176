#include "common/workflow/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>

#include "common/error.hpp"
#include "common/stopwatch.hpp"
#include "common/text.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {
namespace {

// The file that the run starts from, or goes on from.
std::optional<WeightsFile> open_weights(const Config& config) {
  const std::string& path = config.resume.empty() ? config.weights : config.resume;
  return path.empty() ? std::nullopt : std::optional<WeightsFile>(std::in_place, path);
}

// On resuming, the settings may repeat the recipe and change the number of epochs, but nothing else.
void resume(Plan& plan, const WeightsFile& file) {
  const RunRecord record = record_of(file);
  const auto refuse = [&](const Message& how) { throw InputError(file.name() + ": was trained " + how); };
  if (plan.job.model.text() != file.layers())
    refuse(fmt::format("as the model {}, not {}", file.layers(), plan.job.model.text()));
  if (const std::string now = fingerprint(*plan.data.train); now != record.data_fingerprint) {
    refuse(fmt::format("on other data: {} ({}), not {} ({}); give the same ", record.data_path,
                       record.data_fingerprint, plan.data.name, now) +
           setting("data") + ", " + setting("limit") + " and " + setting("validation"));
  }
  if (const auto found = differences(record.recipe, plan.job.recipe); !found.empty())
    refuse(fmt::format("with {}", fmt::join(found, "; ")));
  if (record.epochs.size() > static_cast<std::size_t>(plan.job.recipe.epochs))
    refuse(fmt::format("for {} epochs already, which is more than ", record.epochs.size()) +
           setting("epochs"));
  plan.start = state_of(file, plan.job.model);
  plan.resumed = record;
}

Recipe recipe_for(const Config& config, const Dataset& data, const std::optional<WeightsFile>& weights) {
  Recipe base = find_preset(config.model.empty() && !weights ? "mlp" : lowercase(config.model))
                    .value_or(Preset())
                    .recipe;
  // The presets' recipes are for classifying images: too few steps for a small table, too bold for MSE.
  const bool is_table = data.shape.is_vector() && data.bytes.empty();
  if ((is_table || !data.has_classes()) && base.schedule == Schedule::kOneCycle)
    base = table_recipe(data.count);
  if (weights && !config.resume.empty()) base = record_of(*weights).recipe;
  if (!data.has_classes()) base.loss = Loss::kMse;
  const Recipe recipe = changed(base, config.recipe);
  if (recipe.loss == Loss::kCrossEntropy && !data.has_classes()) {
    throw InputError("cross-entropy needs classes, but the targets are real numbers; use " + setting("loss") +
                     " mse");
  }
  return recipe;
}

void choose_model(Plan& plan, const Config& config, const std::optional<WeightsFile>& weights) {
  Job& job = plan.job;
  const Dataset& data = *job.data;
  job.model = model_for(config.model, weights ? &*weights : nullptr, data.shape, data.outputs());
  if (job.model.outputs() != data.outputs()) {
    throw InputError(fmt::format(
        "the model has {} outputs, but the data has {} {}; end the model with dense{}", job.model.outputs(),
        data.outputs(), data.has_classes() ? "classes" : "targets", data.outputs()));
  }
  if (job.recipe.loss == Loss::kCrossEntropy && job.model.layers.back().kind == LayerKind::kSoftmax) {
    job.model.layers.pop_back();
    plan.data.notes.emplace_back("cross-entropy includes the last softmax, so it is applied once");
  }
}

void cut_training_data(Plan& plan, const Config& config) {
  if (!config.limit && !config.validation && !config.needs_validation) return;
  Dataset train = own(std::move(plan.data.train));
  if (config.limit) keep_first(train, *config.limit);
  if (config.validation || config.needs_validation) {
    constexpr int kOneIn = 10;
    const int count = config.validation.value_or(std::max(1, train.count / kOneIn));
    if (count >= train.count) {
      throw InputError(setting("validation") +
                       fmt::format(" {} leaves none of the {} samples to train on", count, train.count));
    }
    plan.validation = share(hold_out(train, count));
    if (!config.validation) {
      plan.data.notes.push_back(fmt::format("ranking by {} held-out training samples (", count) +
                                setting("validation") + ")");
    }
  }
  plan.data.train = share(std::move(train));
}

// All of the plan but its stage.
Plan plan_job(const Config& config, SplitData data, const std::optional<WeightsFile>& weights) {
  Plan plan;
  plan.data = std::move(data);
  cut_training_data(plan, config);
  // Weights from PyTorch were trained on the data as it is.
  const std::optional<Schema> saved = weights ? weights->schema() : std::nullopt;
  plan.schema = saved ? *saved : schema_of(*plan.data.train, !weights);
  for (SharedDataset* part : {&plan.data.train, &plan.data.test, &plan.validation}) {
    if (*part) *part = conformed(std::move(*part), plan.schema);
  }

  Job& job = plan.job;
  job.data = plan.data.train.get();
  job.threads = config.placement.threads;
  job.device = config.placement.device;
  job.recipe = recipe_for(config, *job.data, weights);
  choose_model(plan, config, weights);
  if (!weights) {
    plan.start = initial_state(job.model, job.recipe.initialization, job.recipe.seed);
  } else if (config.resume.empty()) {
    plan.start.parameters = weights->parameters(job.model);
  } else {
    resume(plan, *weights);
  }
  return plan;
}

// Unless told otherwise, a resumed run goes on where it began, which is what gives the same bits.
Placement as_before(Placement placement, const RunRecord& record, Job& job, const Stages& stages) {
  if (placement.threads == 0) job.threads = record.threads;
  const auto before = std::ranges::find(stages, record.stage, &Stage::name);
  if (placement.stage == "auto" && !placement.precision && before != stages.end() &&
      try_stage(*before, record.precision, job).stage != nullptr) {
    placement.stage = before->name;
    placement.precision = record.precision;
  }
  return placement;
}

Plan with_stage(Plan plan, Placement placement, const Stages& stages, const Note& note) {
  const auto tell = [&](const Message& message) {
    if (note) note(message);
  };
  std::ranges::for_each(plan.data.notes, tell);
  if (plan.resumed) placement = as_before(placement, *plan.resumed, plan.job, stages);
  const Choice choice = choose_stage(stages, placement.stage, placement.precision, plan.job);
  if (!choice.note.empty()) tell(fmt::format("{}; using {}", choice.note, choice.stage->name));
  plan.stage = choice.stage;
  plan.job.precision = choice.precision;
  return plan;
}

}  // namespace

SplitData SplitData::load(const DataRequest& request) {
  TrainingData data = load_training_data(request);
  return {request.path, share(std::move(data.train)), share(std::move(data.test)), std::move(data.notes)};
}

Plan make_plan(const Config& config, SplitData data, const Stages& stages, const Note& note) {
  validate(config);
  return with_stage(plan_job(config, std::move(data), open_weights(config)), config.placement, stages, note);
}

Plan load_plan(const Config& config, DataRequest request, const Stages& stages, const Note& note) {
  validate(config);
  const Stage& likeliest = *stages_named(stages, config.placement.stage).front();
  // Creating a CUDA context takes longer than unpacking MNIST, so the two run side by side.
  std::future<Plan> loading = std::async(std::launch::async, [&] {
    const Stopwatch stopwatch;
    const std::optional<WeightsFile> weights = open_weights(config);
    request.reading.regression = config.recipe.loss == Loss::kMse;
    if (const std::optional<Schema> schema = weights ? weights->schema() : std::nullopt)
      request.reading = reading_for(*schema, request.reading.label);
    Plan plan = plan_job(config, SplitData::load(request), weights);
    plan.load_seconds = stopwatch.seconds();
    return plan;
  });
  const Stopwatch stopwatch;
  likeliest.obstacle(likeliest.precisions.front(), config.placement.device);
  const double device_seconds = stopwatch.seconds();
  Plan plan = with_stage(loading.get(), config.placement, stages, note);
  plan.device_seconds = device_seconds;
  return plan;
}

}  // namespace nnladder
