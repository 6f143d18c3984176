#include "common/workflow/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>

#include "common/cores.hpp"
#include "common/error.hpp"
#include "common/stopwatch.hpp"
#include "common/train/table_preset.hpp"
#include "common/train/test_views.hpp"
#include "common/train/whitening.hpp"
#include "common/workflow/model_choice.hpp"
#include "common/workflow/prepare.hpp"

namespace nnladder {
namespace {

using SharedWeights = std::shared_ptr<const WeightsFile>;

// The file that the run starts from, or goes on from.
SharedWeights open_weights(const Config& config) {
  const std::string& path = config.resume.empty() ? config.weights : config.resume;
  return path.empty() ? nullptr : std::make_shared<WeightsFile>(path);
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
           setting("sample_weight") + ", " + setting("validation") + ", " + setting("validation_data") +
           " and " + setting("patience"));
  }
  if (const auto found = differences(record.recipe, plan.job.recipe); !found.empty())
    refuse(fmt::format("with {}", fmt::join(found, "; ")));
  require_epochs_left(file, record, plan.job.recipe);
  if (!plan.ensemble) {
    plan.start = state_of(file, plan.job.model);
    record.best = best_epoch_of(file, plan.job.model);
  }
  plan.resumed = std::move(record);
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

std::shared_ptr<EnsemblePlan> plan_ensemble(const Config& config, const Dataset& train,
                                            const SharedWeights& weights) {
  const bool tunes = config.resume.empty() ? config.tune : membership_of(*weights).tunes;
  const int members = members_for(config, train, weights.get());
  if (config.time_limit && !tunes)
    throw InputError(setting("time_limit") + " is for the search; add " + setting("tune"));
  const SharedWeights file = weights && weights->is_ensemble() ? weights : nullptr;
  if (members == 1 && !tunes && !file) return nullptr;
  if (!file && !config.resume.empty())
    throw InputError(weights->name() + ": its record of the run is damaged");
  return std::make_shared<EnsemblePlan>(
      EnsemblePlan{members, tunes, config.model == "table" && !weights, file});
}

// v2 and v3 have none, and the preset for tables needs it.
bool has_dropout(const Stage* stage) {
  return !stage->predictor_limit ||
         stage->predictor_limit({parse_model("dense1,relu,dropout0.5,dense1", {1, 1, 1})}).empty();
}

// All of the plan but its stage.
Plan plan_job(Config config, SplitData data, const SharedWeights& file, const Stages& stages) {
  Plan plan;
  plan.data = std::move(data);
  config.model =
      resolved_model(config, *plan.data.train, file != nullptr,
                     std::ranges::any_of(stages_named(stages, config.placement.stage), has_dropout));
  plan.ensemble = plan_ensemble(config, *plan.data.train, file);
  prepare_data(plan, config, file.get());

  const WeightsFile* weights = nullptr;  // of the first member
  if (file) weights = config.resume.empty() ? &file->first_with_share() : &file->members().front().first;
  Job& job = plan.job;
  job.data = plan.data.train.get();
  job.validation = plan.validation.get();
  job.threads = config.placement.threads;
  job.device = config.placement.device;
  job.model = model_for(config.model, weights, plan.schema, job.data->outputs(), job.data);
  job.recipe = recipe_for(config, *job.data, plan.schema, job.model, weights);
  check_last_layer(plan);
  check_pictures(plan, config);
  check_batch_norm(plan);
  if (weights == nullptr) {
    plan.start = initial_state(job, job.recipe.seed);
  } else if (config.resume.empty()) {
    plan.start.parameters =
        file->is_ensemble() ? best_parameters_of(*weights, job.model) : weights->parameters(job.model);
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

Plan with_stage(Plan plan, const Config& config, const Stages& stages, const Note& note) {
  Placement placement = config.placement;
  const auto tell = [&](const Message& message) {
    if (note) note(message);
  };
  std::ranges::for_each(plan.data.notes, tell);
  if (!placement.precision) plan.may_widen_to = stages_named(stages, placement.stage);
  if (plan.resumed) placement = as_before(placement, *plan.resumed, plan.job, stages);
  const Choice alone = choose_stage(stages, placement.stage, placement.precision, plan.job,
                                    {plan.validation.get(), plan.data.test.get()});
  const int members = plan.ensemble ? plan.ensemble->members *
                                          static_cast<int>(plan.ensemble->tunes ? table_settings().size() : 1)
                                    : 1;
  const Choice choice = choose_for_many(stages, placement.stage, alone, plan.job, config.runs, members);
  if (!choice.note.empty()) tell(fmt::format("{}; using {}", choice.note, choice.stage->name));
  plan.stage = choice.stage;
  plan.job.precision = choice.precision;
  return plan;
}

SplitData load_for(const Config& config, DataRequest request, const SharedWeights& weights) {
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
  return fingerprint(*data.train, schema) +
         (has_own_validation ? ", validated on " + fingerprint(*validation, schema) : "");
}

Plan make_plan(const Config& config, SplitData data, const Stages& stages, const Note& note) {
  validate(config);
  return with_stage(plan_job(config, std::move(data), open_weights(config), stages), config, stages, note);
}

Plan load_plan(const Config& config, const DataRequest& request, const Stages& stages, const Note& note) {
  validate(config);
  std::future<Plan> loading = in_background([&] {
    const Stopwatch stopwatch;
    const SharedWeights weights = open_weights(config);
    Plan plan = plan_job(config, load_for(config, request, weights), weights, stages);
    plan.load_seconds = stopwatch.seconds();
    return plan;
  });
  const double device_seconds = seconds_to_open_device(config.placement, stages);
  Plan plan = with_stage(loading.get(), config, stages, note);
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
