#include "common/train/test_views.hpp"
#include "common/workflow/outputs.hpp"
#include "common/workflow/training.hpp"
#include "common/workflow/verdict.hpp"
#include "library/all_stages.hpp"
#include "library/contents.hpp"

namespace nnladder {
namespace {

Epoch epoch_of(const EpochResult& result, bool has_classes) {
  Epoch epoch{scores_of(result.metrics(), has_classes), std::nullopt, result.seconds, result.steps};
  if (result.validation) epoch.validation = scores_of(*result.validation, has_classes);
  return epoch;
}

Part part_of(const EnsemblePart& part, bool has_classes) {
  return {part.model,
          part.recipe.rate,
          part.recipe.weight_decay,
          part.recipe.epochs,
          part.held_out ? std::optional(scores_of(*part.held_out, has_classes)) : std::nullopt,
          part.best_epoch,
          part.diverged,
          part.share};
}

TrainingCallbacks callbacks_for(const Observer& observer, const Job& job) {
  TrainingCallbacks callbacks{{.stop = observer.stop}};
  callbacks.end_part = [&](const EnsemblePart& part) {
    if (observer.end_part) observer.end_part(part.index, part.count, part_of(part, job.data->has_classes()));
  };
  callbacks.progress = [&](const Progress& progress) {
    if (observer.progress)
      observer.progress({progress.epoch, job.recipe.epochs, progress.steps_done, job.steps_per_epoch()});
  };
  callbacks.end_epoch = [&](int epoch, const EpochResult& result) {
    if (observer.end_epoch) observer.end_epoch(epoch, epoch_of(result, job.data->has_classes()));
  };
  return callbacks;
}

TrainedNetwork own_network(const WeightsFile& file) {
  if (!file.schema())
    throw InputError(file.name() + ": was not written by nnladder; give its layers to Network::load_weights");
  return TrainedNetwork::from(file, "", {});
}

}  // namespace

Network::Network(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

const Network::Contents& Network::contents() const {
  return require_contents(contents_, "this Network is empty; get one from Network::train or Network::load");
}

Network Network::train(const Data& data, const Settings& settings, const Observer& observer) {
  return train(Data(data), settings, observer);
}

Network Network::train(Data&& data, const Settings& settings, const Observer& observer) {
  TrainingReport report;
  const Config config = config_of(settings);
  const Stages stages = all_stages();
  const Note tell = [&](const Message& note) {
    report.notes.push_back(note.text());
    if (observer.note) observer.note(report.notes.back());
  };
  validate(config);
  const std::optional<FileLock> checkpoint = claim_checkpoint(config);
  SplitData splits = data.contents().for_run(config);
  data = {};
  const Plan plan = make_plan(config, std::move(splits), stages, tell);
  const bool has_classes = plan.job.data->has_classes();

  const std::unique_ptr<Training> owned = Training::of(plan, config, stages, tell);
  Training& training = *owned;
  report.stopped = training.run(callbacks_for(observer, plan.job)) == Ending::kStopped;
  for (const EpochResult& result : training.history())
    report.history.push_back(epoch_of(result, has_classes));
  if (!report.stopped) report.best_epoch = training.best_epoch();
  if (const std::optional<EnsembleReport> ensemble = training.ensemble()) {
    for (const EnsemblePart& part : ensemble->parts) report.parts.push_back(part_of(part, has_classes));
    if (ensemble->out_of_fold) report.out_of_fold = evaluation_of(*ensemble->out_of_fold);
  }
  if (plan.data.test) {
    const Assessment test = training.assess(*plan.data.test);
    report.test = scores_of(test.metrics, has_classes);
    if (!has_classes) report.test_rmse = test.rmse;
    const auto warning = no_better_than_guessing(plan.job, training.history(), *plan.data.test, test);
    if (warning && !report.stopped) tell(*warning);
  }
  report.stage = training.stage();
  report.precision = name_of(training.precision());
  report.device = training.device();
  return Network(std::make_shared<Contents>(training.network(), std::move(report)));
}

Network Network::load(const std::string& path) {
  return Network(std::make_shared<Contents>(own_network(WeightsFile(path)), TrainingReport()));
}

Network Network::from_bytes(const std::vector<std::uint8_t>& bytes) {
  return Network(
      std::make_shared<Contents>(own_network(WeightsFile(bytes, "the saved network")), TrainingReport()));
}

Network Network::load_weights(const std::string& path, const std::string& model, const Data& like,
                              const std::vector<double>& normalize) {
  return Network(std::make_shared<Contents>(
      TrainedNetwork::from(WeightsFile(path), model, *like.contents().train, normalize), TrainingReport()));
}

void Network::save(const std::string& path) const {
  const TrainedNetwork& network = *contents().network;
  require_own_weights(path, "saving to " + path);
  network.save(path);
}

bool Network::test_flip() const { return contents().network->schema.test_flip; }

std::string Network::test_augment() const { return describe(views_of(contents().network->schema)); }

Network Network::with_test_flip(bool flips) const {
  if (flips) require_picture("test_flip", contents().network->model().input());
  return with_test_augment(describe(TestViews{flips, contents().network->schema.test_shift}));
}

Network Network::with_test_augment(const std::string& views) const {
  const TestViews own = views_of(contents().network->schema);
  const TestViews wanted = test_views_of(views, false).applied_to(own);
  if (wanted == own) return *this;
  TrainedNetwork network = *contents().network;
  if (wanted.count() > 1) require_picture("test_augment", network.model().input(), wanted.shift);
  set_views(network.schema, wanted);
  return Network(std::make_shared<Contents>(std::move(network), report()));
}

std::vector<std::uint8_t> Network::to_bytes() const {
  const TrainedNetwork& network = *contents().network;
  return serialize(network.contents(), network.fp64);
}

std::string Network::model() const { return contents().network->model().text(); }

SampleShape Network::shape() const { return sides_of(contents().network->schema.raw_shape()); }

const std::vector<std::string>& Network::classes() const { return contents().network->schema.classes; }
const TrainingReport& Network::report() const { return contents().report; }

Network::Predictor Network::predictor(const Machine& machine) const {
  return Predictor(
      std::make_shared<Predictor::Contents>(contents().network, placement_of(machine), all_stages(),
                                            test_views_of(machine.test_augment, machine.test_flip)));
}

const Network::Predictor& Network::kept_predictor() const {
  const Contents& own = contents();
  const std::scoped_lock lock(own.mutex);
  return own.kept ? *own.kept : own.kept.emplace(predictor());
}

std::vector<Prediction> Network::predict(const std::vector<float>& features) const {
  return kept_predictor().predict(features);
}

double Network::test_accuracy(const Data& data) const {
  const std::optional<double> accuracy = kept_predictor().evaluate(data).scores.accuracy;
  if (!accuracy) throw InputError("real-valued targets have no accuracy");
  return *accuracy;
}

}  // namespace nnladder
