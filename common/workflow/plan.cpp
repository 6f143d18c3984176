#include "common/workflow/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>

#include "common/cores.hpp"
#include "common/error.hpp"
#include "common/stopwatch.hpp"
#include "common/text.hpp"
#include "common/train/test_views.hpp"
#include "common/train/whitening.hpp"
#include "common/workflow/prepare.hpp"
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
  RunRecord record = record_of(file);
  const auto refuse = [&](const Message& how) { throw InputError(file.name() + ": was trained " + how); };
  if (plan.job.model.text() != file.layers())
    refuse(fmt::format("as the model {}, not {}", file.layers(), plan.job.model.text()));
  if (const std::string now = plan.data_fingerprint(); now != record.data_fingerprint) {
    refuse(fmt::format("on other data: {} ({}), not {} ({}); give the same ", record.data_path,
                       record.data_fingerprint, plan.data.name, now) +
           setting("data") + ", " + setting("limit") + ", " + setting("group") + ", " +
           setting("validation") + ", " + setting("validation_data") + " and " + setting("patience"));
  }
  if (const auto found = differences(record.recipe, plan.job.recipe); !found.empty())
    refuse(fmt::format("with {}", fmt::join(found, "; ")));
  if (record.epochs.size() > static_cast<std::size_t>(plan.job.recipe.epochs))
    refuse(fmt::format("for {} epochs already, which is more than ", record.epochs.size()) +
           setting("epochs"));
  plan.start = state_of(file, plan.job.model);
  record.best = best_epoch_of(file, plan.job.model);
  plan.resumed = std::move(record);
}

bool is_table(const Dataset& data) { return data.shape.is_vector() && data.bytes.empty(); }

Recipe recipe_for(const Config& config, const Dataset& data, const Model& model,
                  const std::optional<WeightsFile>& weights) {
  const std::optional<Preset> preset =
      find_preset(config.model.empty() && !weights ? "mlp" : lowercase(config.model), data.shape);
  Recipe base = preset ? preset->recipe_for(data.count) : Recipe();
  RecipeChanges changes = config.recipe;
  if (weights && !config.resume.empty()) {
    base = record_of(*weights).recipe;
  } else if (is_table(data) || !data.has_classes()) {
    // The other recipes are for classifying pictures: not the best for a table, and too bold for MSE.
    base = table_recipe(data.count);
    if (!preset && changes.momentum && !changes.optimizer) changes.optimizer = Optimizer::kSgd;
  } else if (base.optimizer == Optimizer::kSgd && model.layers.front().kind == LayerKind::kDense) {
    base.rate *= rate_factor_for(data);
  }
  if (!data.has_classes()) base.loss = Loss::kMse;
  const Recipe recipe = changed(base, changes);
  if (recipe.loss == Loss::kCrossEntropy && !data.has_classes()) {
    throw InputError("cross-entropy needs classes, but the targets are real numbers; use " + setting("loss") +
                     " mse");
  }
  return recipe;
}

void check_last_layer(Plan& plan) {
  Job& job = plan.job;
  const Dataset& data = *job.data;
  if (job.model.outputs() != data.outputs()) {
    throw InputError(fmt::format(
        "the model has {} outputs, but the data has {} {}; end the model with dense{}", job.model.outputs(),
        data.outputs(), data.has_classes() ? "classes" : "targets", data.outputs()));
  }
  if (job.recipe.loss == Loss::kCrossEntropy && job.model.ends_in_softmax()) {
    job.model.layers.pop_back();
    plan.data.notes.emplace_back("cross-entropy includes the last softmax, so it is applied once");
  }
}

void check_pictures(const Plan& plan, const Config& config) {
  const Shape& input = plan.job.model.input();
  const Augmentation& augmentation = plan.job.recipe.augmentation;
  if (const TestViews views = views_of(plan.schema); views.count() > 1)
    require_picture(config.test_views.all ? "test_augment" : "test_flip", input, views.shift);
  if (augmentation.is_on()) require_picture("augment", input, augmentation.shift);
}

void check_batch_norm(Plan& plan) {
  const Job& job = plan.job;
  const auto norm = std::ranges::find(job.model.layers, LayerKind::kBatchNorm, &Layer::kind);
  if (norm == job.model.layers.end() || job.recipe.epochs == 0) return;
  if (job.batch_rows() == 1) {
    throw InputError(
        fmt::format("layer {} 'bn': it cannot train on a batch of one; ",
                    job.model.place_of(norm - job.model.layers.begin())) +
        (job.data->count == 1 ? Message("give it more samples") : "use a larger " + setting("batch")));
  }
  if (job.samples_per_epoch() < job.data->count)
    plan.data.notes.emplace_back(
        "bn cannot train on a batch of one, so each epoch leaves out its last sample");
}

// All of the plan but its stage.
Plan plan_job(const Config& config, SplitData data, const std::optional<WeightsFile>& weights) {
  Plan plan;
  plan.data = std::move(data);
  prepare_data(plan, config, weights);

  Job& job = plan.job;
  job.data = plan.data.train.get();
  job.validation = plan.validation.get();
  job.threads = config.placement.threads;
  job.device = config.placement.device;
  job.model = model_for(config.model, weights ? &*weights : nullptr, job.data->shape, job.data->outputs());
  job.recipe = recipe_for(config, *job.data, job.model, weights);
  check_last_layer(plan);
  check_pictures(plan, config);
  check_batch_norm(plan);
  if (!weights) {
    plan.start = initial_state(job, job.recipe.seed);
  } else if (config.resume.empty()) {
    plan.start.parameters = weights->parameters(job.model);
    plan.is_warm = true;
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
  if (!placement.precision) plan.may_widen_to = stages_named(stages, placement.stage);
  if (plan.resumed) placement = as_before(placement, *plan.resumed, plan.job, stages);
  const Choice choice = choose_stage(stages, placement.stage, placement.precision, plan.job,
                                     {plan.validation.get(), plan.data.test.get()});
  if (!choice.note.empty()) tell(fmt::format("{}; using {}", choice.note, choice.stage->name));
  plan.stage = choice.stage;
  plan.job.precision = choice.precision;
  return plan;
}

SplitData load_for(const Config& config, DataRequest request, const std::optional<WeightsFile>& weights) {
  if (config.recipe.loss)
    request.reading.task = {config.recipe.loss == Loss::kMse ? Task::kRegression : Task::kClasses};
  if (const std::optional<Schema> schema = weights ? weights->schema() : std::nullopt)
    request.reading = request.reading.matching(*schema);
  return SplitData::load(request);
}

// Creating a CUDA context takes longer than unpacking MNIST, so callers load on another thread meanwhile.
double seconds_to_open_device(const Placement& placement, const Stages& stages) {
  const Stage& likeliest = *stages_named(stages, placement.stage).front();
  const Stopwatch stopwatch;
  likeliest.obstacle(likeliest.precisions.front(), placement.device);
  return stopwatch.seconds();
}

}  // namespace

SplitData SplitData::load(const DataRequest& request) {
  TrainingData data = load_training_data(request);
  return {request.path, share(std::move(data.train)), share(std::move(data.test)), std::move(data.notes),
          data.validation ? share(std::move(*data.validation)) : nullptr};
}

std::string Plan::data_fingerprint() const {
  return fingerprint(*data.train) + (has_own_validation ? ", validated on " + fingerprint(*validation) : "");
}

Plan make_plan(const Config& config, SplitData data, const Stages& stages, const Note& note) {
  validate(config);
  return with_stage(plan_job(config, std::move(data), open_weights(config)), config.placement, stages, note);
}

Plan load_plan(const Config& config, const DataRequest& request, const Stages& stages, const Note& note) {
  validate(config);
  std::future<Plan> loading = in_background([&] {
    const Stopwatch stopwatch;
    const std::optional<WeightsFile> weights = open_weights(config);
    Plan plan = plan_job(config, load_for(config, request, weights), weights);
    plan.load_seconds = stopwatch.seconds();
    return plan;
  });
  const double device_seconds = seconds_to_open_device(config.placement, stages);
  Plan plan = with_stage(loading.get(), config.placement, stages, note);
  plan.device_seconds = device_seconds;
  return plan;
}

SplitData load_data(const Config& config, const DataRequest& request, const Stages& stages) {
  validate(config);
  std::future<SplitData> loading =
      in_background([&] { return load_for(config, request, open_weights(config)); });
  seconds_to_open_device(config.placement, stages);
  return loading.get();
}

}  // namespace nnladder
