#include "common/workflow/prepare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/data/classes.hpp"
#include "common/data/conform.hpp"
#include "common/data/drift.hpp"
#include "common/data/fit_schema.hpp"
#include "common/data/hold_out.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/train/test_views.hpp"
#include "common/workflow/model_choice.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {
namespace {

void apply_limit(Dataset& train, int limit, Notes& notes) {
  if (limit >= train.count) return;
  Dataset all_labels;
  all_labels.classes = train.classes;
  all_labels.labels = train.labels;
  keep_first(train, limit);
  if (const auto lost = classes_beyond(all_labels, classes_in_use(train)); !lost.empty())
    notes.push_back(setting("limit") + " leaves out every sample of " + describe_list(lost) +
                    "; is the file sorted?");
}

Parts take_validation(const Dataset& train, const Config& config, HoldOutRule rule, Notes& notes) {
  if (config.fold && config.fold->listed != nullptr) return hold_out_as_listed(train, *config.fold->listed);
  if (config.fold) return hold_out_fold(train, config.fold->index, config.fold->count, notes);
  constexpr int kOneIn = 10;
  const double asked = config.validation.value_or(std::max(1, train.count / kOneIn));
  const double count = asked < 1 ? std::max(1.0, std::round(asked * train.count)) : asked;
  if (count >= train.count) {
    throw InputError(setting("validation") +
                     fmt::format(" {} leaves none of the {} samples to train on", asked, train.count));
  }
  if (!config.validation) {
    notes.push_back(
        fmt::format("{} by {} held-out training samples (", config.patience ? "stopping" : "ranking", count) +
        setting("validation") + ")");
  }
  return hold_out(train, static_cast<int>(count), rule, notes);
}

void cut_training_data(Plan& plan, const Config& config, HoldOutRule rule) {
  const bool validates = config.validation || config.needs_validation || config.fold ||
                         (config.patience && !plan.ensemble);  // whose members have hold-outs of their own
  if (config.limit) {
    Dataset train = own(std::move(plan.data.train));
    apply_limit(train, *config.limit, plan.data.notes);
    plan.data.train = share(std::move(train));
  }
  if (plan.data.validation && (config.validation || config.fold)) {
    throw InputError("give " + setting("validation_data") + " or " +
                     setting(config.fold ? "folds" : "validation") + ", not both");
  }
  plan.validation = std::move(plan.data.validation);
  if (!validates || plan.validation) return;
  Parts parts = take_validation(*plan.data.train, config, rule, plan.data.notes);
  plan.data.train = share(std::move(parts.kept));
  plan.validation = share(std::move(parts.held));
}

void note_unseen_classes(const Dataset& train, const SharedDataset& other, const char* name, Notes& notes) {
  const auto unseen = other ? classes_beyond(*other, classes_in_use(train)) : std::vector<std::string>();
  if (unseen.empty()) return;
  notes.emplace_back(
      fmt::format("the {} samples have labels that training never sees, and so cannot get right: {}", name,
                  describe_list(unseen)));
}

Schema schema_for(Plan& plan, const Config& config, const WeightsFile* weights) {
  if (const std::optional<Schema> saved = weights != nullptr ? weights->schema() : std::nullopt)
    return with_own_scaling(*saved, config.normalize, weights->name());
  if (plan.data.train->shape.is_vector() && needs_pictures(config)) {
    Dataset train = own(std::move(plan.data.train));
    view_as_pictures(train);
    plan.data.train = share(std::move(train));
  }
  Notes notes;
  const std::optional<Preset> preset = find_preset(config.model, plan.data.train->shape);
  // Weights from PyTorch were trained on the data as it is.
  Schema schema = weights != nullptr ? schema_of(*plan.data.train)
                                     : fit_schema(*plan.data.train, preset.has_value(), notes);
  if (preset && plan.data.train->has_classes()) set_views(schema, preset->test_views);
  if (config.normalize.empty()) {
    plan.data.notes.insert(plan.data.notes.end(), notes.begin(), notes.end());
  } else {
    normalize_as(schema, config.normalize);
  }
  return schema;
}

void refuse_one_class(const Dataset& train) {
  const std::vector<std::string> classes = classes_in_use(train);
  if (classes.size() != 1) return;
  throw InputError(fmt::format("{}the label has only one class, '{}'; a classifier needs at least two",
                               train.where(), classes.front()));
}

// A weight of zero is the same as leaving the sample out, so it has no part in the scaling or the bins
// either.
void leave_out_weightless(SplitData& data) {
  std::vector<int> weightless;
  for (int sample = 0; sample < std::ssize(data.train->weights); ++sample) {
    if (data.train->weights[sample] == 0) weightless.push_back(sample);
  }
  if (weightless.empty()) return;
  if (std::ssize(weightless) == data.train->count)
    throw InputError(setting("sample_weight") + " gives every training sample a weight of zero");
  Dataset rest = own(std::move(data.train));
  leave_out(rest, weightless);
  data.train = share(std::move(rest));
}

// Of data that the schema was not fitted to.
SharedDataset with_drift_noted(SharedDataset data, const Schema& schema, Notes& notes) {
  if (schema.summaries.empty()) return data;
  Dataset own_copy = own(std::move(data));
  take_model_columns(own_copy, schema, notes);
  note_drift(own_copy, schema, notes);
  return share(std::move(own_copy));
}

}  // namespace

void prepare_data(Plan& plan, const Config& config, const WeightsFile* weights) {
  SplitData& data = plan.data;
  leave_out_weightless(data);
  if (weights == nullptr) refuse_one_class(*data.train);
  const bool has_own_test = data.test && data.test->source != data.train->source;
  plan.has_own_validation = data.validation != nullptr;
  cut_training_data(
      plan, config,
      (weights != nullptr && weights->schema() ? weights->schema()->conventions : Conventions()).hold_out);
  plan.schema = schema_for(plan, config, weights);
  set_views(plan.schema, config.test_views.applied_to(views_of(plan.schema)));
  if (!config.weights.empty()) data.train = with_drift_noted(std::move(data.train), plan.schema, data.notes);
  if (has_own_test) data.test = with_drift_noted(std::move(data.test), plan.schema, data.notes);
  if (plan.has_own_validation)
    plan.validation = with_drift_noted(std::move(plan.validation), plan.schema, data.notes);
  for (SharedDataset* part : {&data.train, &data.test, &plan.validation}) {
    if (*part) *part = without_far_samples(conformed(std::move(*part), plan.schema), plan.schema, data.notes);
  }
  if (weights != nullptr) return;  // which have seen other data
  note_unseen_classes(*data.train, data.test, "test", data.notes);
  note_unseen_classes(*data.train, plan.validation, "validation", data.notes);
}

SharedDataset without_far_samples(SharedDataset data, const Schema& schema, Notes& notes) {
  const std::vector<int> far = far_samples(*data, schema);
  if (far.empty()) return data;
  const std::string problem = describe_far_samples(*data, far);
  if (std::cmp_equal(far.size(), data->count)) throw InputError(problem);
  notes.emplace_back(fmt::format("{}; leaving out {} of {} samples", problem, far.size(), data->count));
  Dataset rest = own(std::move(data));
  leave_out(rest, far);
  return share(std::move(rest));
}

}  // namespace nnladder
