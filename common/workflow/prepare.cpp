#include "common/workflow/prepare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/data/classes.hpp"
#include "common/data/fit_schema.hpp"
#include "common/data/hold_out.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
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

Parts take_validation(const Dataset& train, const Config& config, bool by_class, Notes& notes) {
  if (config.fold) {
    if (config.fold->count > train.count)
      throw InputError(setting("folds") +
                       fmt::format(" {} is more than the {} samples", config.fold->count, train.count));
    return hold_out_fold(train, config.fold->index, config.fold->count);
  }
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
  return hold_out(train, static_cast<int>(count), by_class);
}

void cut_training_data(Plan& plan, const Config& config, bool by_class) {
  const bool validates = config.validation || config.needs_validation || config.patience || config.fold;
  if (config.limit) {
    Dataset train = own(std::move(plan.data.train));
    apply_limit(train, *config.limit, plan.data.notes);
    plan.data.train = share(std::move(train));
  }
  if (!validates) return;
  Parts parts = take_validation(*plan.data.train, config, by_class, plan.data.notes);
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

Schema schema_for(Plan& plan, const Config& config, const std::optional<WeightsFile>& weights) {
  if (const std::optional<Schema> saved = weights ? weights->schema() : std::nullopt)
    return with_own_scaling(*saved, config.normalize, weights->name());
  const bool moves_pixels = config.test_flip || config.recipe.augmentation.value_or(Augmentation()).is_on();
  if (plan.data.train->shape.is_vector() && (needs_pictures(config.model) || moves_pixels)) {
    Dataset train = own(std::move(plan.data.train));
    view_as_pictures(train);
    plan.data.train = share(std::move(train));
  }
  Notes notes;
  const bool for_preset = config.model.empty() || find_preset(lowercase(config.model));
  // Weights from PyTorch were trained on the data as it is.
  Schema schema = weights ? schema_of(*plan.data.train) : fit_schema(*plan.data.train, for_preset, notes);
  if (config.normalize.empty()) {
    plan.data.notes.insert(plan.data.notes.end(), notes.begin(), notes.end());
  } else {
    normalize_as(schema, config.normalize);
  }
  return schema;
}

}  // namespace

void prepare_data(Plan& plan, const Config& config, const std::optional<WeightsFile>& weights) {
  SplitData& data = plan.data;
  cut_training_data(plan, config, !(weights && weights->schema().value_or(Schema()).first_release));
  plan.schema = schema_for(plan, config, weights);
  for (SharedDataset* part : {&data.train, &data.test, &plan.validation}) {
    if (*part) *part = without_far_samples(conformed(std::move(*part), plan.schema), plan.schema, data.notes);
  }
  if (weights) return;  // which have seen other data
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
