#include "common/workflow/checkpoint.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include "common/data/table_encoder.hpp"
#include "common/error.hpp"
#include "common/formats/json_names.hpp"
#include "common/workflow/config.hpp"

namespace nnladder {

// NOLINTBEGIN(misc-use-internal-linkage): nlohmann's templates find them by their argument
void to_json(nlohmann::json& stored, const ClassWeights& weights) { stored = describe(weights); }
void from_json(const nlohmann::json& stored, ClassWeights& weights) {
  try {
    weights = parse_class_weights(stored.get<std::string>());
  } catch (const InputError&) {
    throw InputError("the unknown value " + stored.dump());
  }
}
// NOLINTEND(misc-use-internal-linkage)

// These member names are the file format's keys: renaming one needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Augmentation, flip, shift, alternates, reflects)
#define NNL_FIELD(field, ...) field,
#define NNL_RECIPE_FIELDS NNL_RECIPE_OPTIONS(NNL_FIELD) beta1, beta2, epsilon
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, NNL_RECIPE_FIELDS)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestEpoch, epoch, loss)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Membership, members, tunes, is_closed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Score, loss, correct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochResult, total, samples, seconds, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRecord, recipe, stage, precision, threads, data_path, data_fingerprint,
                                   epochs)

namespace {

using nlohmann::json;

constexpr const char* kRunKey = "run";
constexpr const char* kMembershipKey = "membership";
constexpr const char* kBestKey = "best_epoch";
constexpr const char* kBestWeights = "optimizer.best.";
constexpr const char* kFirstMoment = "optimizer.first.";
constexpr const char* kSecondMoment = "optimizer.second.";

// A field that is newer than the file takes its default, which must therefore mean "as before". One that is
// newer than this program is refused: going on without it would train something else.
json with_every_field(const json& stored, json defaults) {
  [[maybe_unused]] const auto [NNL_RECIPE_FIELDS] = Recipe();  // compiles only if the table has them all
  for (const auto& [key, value] : stored.get_ref<const json::object_t&>()) {
    if (!defaults.contains(key)) throw InputError(fmt::format("the unknown setting {}", json(key).dump()));
    defaults[key] = defaults[key].is_object() ? with_every_field(value, defaults[key]) : value;
  }
  return defaults;
}

bool is_sound(const RunRecord& record) {
  try {
    validate(record.recipe);
    validate(Placement{.threads = record.threads});
  } catch (const InputError&) {
    return false;
  }
  return std::ranges::all_of(record.epochs, [](const EpochResult& epoch) { return epoch.steps >= 0; });
}

}  // namespace

std::string fingerprint(const Dataset& data, const Schema& schema) {
  uLong checksum = 0;
  const auto add = [&](const auto& values) {
    if (!values.empty())
      checksum =
          crc32_z(checksum, reinterpret_cast<const Bytef*>(values.data()), values.size() * sizeof values[0]);
  };
  add(data.bytes);
  const InputRules rules = schema.conventions.checksums_one_hot ? one_hot_rules(schema) : InputRules();
  std::vector<float> inputs(rules.size());
  for_each_piece(data, [&](std::span<const float> piece) {
    if (rules.empty()) add(piece);
    for (std::size_t row = 0; row < piece.size() && !rules.empty(); row += data.shape.size()) {
      std::ranges::transform(rules, inputs.begin(),
                             [&](const InputRule& rule) { return rule(piece[row + rule.source]); });
      add(inputs);
    }
  });
  add(data.weights);
  add(data.labels);
  add(data.targets);
  return fmt::format("{} samples, checksum {:08x}", data.count, checksum);
}

Safetensors checkpoint_contents(const Model& model, const Schema& schema, const State& state,
                                const RunRecord& record) {
  Safetensors file = weights_contents(model, schema, state.parameters);
  if (!state.first_moment.empty()) add_tensors(file, kFirstMoment, model, state.first_moment);
  if (!state.second_moment.empty()) add_tensors(file, kSecondMoment, model, state.second_moment);
  if (record.best) {
    add_tensors(file, kBestWeights, model, record.best->parameters);
    file.metadata[kBestKey] = json(*record.best).dump();
  }
  file.metadata[kRunKey] = json(record).dump(-1, ' ', false, json::error_handler_t::replace);
  return file;
}

void mark_as_member(Safetensors& checkpoint, const Membership& membership) {
  checkpoint.metadata[kMembershipKey] = json(membership).dump();
}

bool holds_a_run(const Safetensors& file) { return file.metadata.contains(kRunKey); }

RunRecord record_of(const WeightsFile& file) {
  if (!file.metadata().contains(kRunKey))
    throw InputError(file.name() + ": holds weights but no run to resume; start from it with " +
                     setting("weights"));
  try {
    json stored = json::parse(file.metadata().at(kRunKey));
    stored["recipe"] = with_every_field(stored.at("recipe"), Recipe());
    if (auto record = stored.get<RunRecord>(); is_sound(record)) return record;
  } catch (const InputError& unknown) {
    throw InputError(file.name() + ": its run has " + unknown.message() + ", which needs a newer nnladder");
  } catch (const json::exception&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw InputError(fmt::format("{}: its record of the run is damaged", file.name()));
}

State state_of(const WeightsFile& file, const Model& model) {
  const int moments = UpdateRule<double>(record_of(file).recipe).moments;
  State state{file.parameters(model), {}, {}};
  if (moments >= 1) state.first_moment = file.values(kFirstMoment, model);
  if (moments >= 2) state.second_moment = file.values(kSecondMoment, model);
  return state;
}

std::optional<BestEpoch> best_epoch_of(const WeightsFile& file, const Model& model) {
  if (!file.metadata().contains(kBestKey)) return std::nullopt;
  try {
    auto best = json::parse(file.metadata().at(kBestKey)).get<BestEpoch>();
    best.parameters = file.values(kBestWeights, model);
    if (best.epoch >= 0) return best;
  } catch (const json::exception&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw InputError(fmt::format("{}: its record of the best epoch is damaged", file.name()));
}

Membership membership_of(const WeightsFile& file) {
  record_of(file);  // which says so, if it is no checkpoint
  if (!file.metadata().contains(kMembershipKey)) return {};
  try {
    const auto membership = json::parse(file.metadata().at(kMembershipKey)).get<Membership>();
    if (membership.members >= 1) return membership;
  } catch (const json::exception&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw InputError(fmt::format("{}: its record of the run is damaged", file.name()));
}

std::vector<double> best_parameters_of(const WeightsFile& file, const Model& model) {
  std::optional<BestEpoch> best = best_epoch_of(file, model);
  return best ? std::move(best->parameters) : file.parameters(model);
}

void require_epochs_left(const WeightsFile& file, const RunRecord& record, const Recipe& recipe) {
  if (std::ssize(record.epochs) <= recipe.epochs) return;
  throw InputError(fmt::format("{}: was trained for {} epochs already, which is more than ", file.name(),
                               record.epochs.size()) +
                   setting("epochs"));
}

std::vector<std::string> differences(const Recipe& recorded, const Recipe& given) {
  const json before = recorded;
  const json now = given;
  std::vector<std::string> found;
  for (const auto& [key, value] : before.items()) {
    if (key != "epochs" && value != now[key])
      found.push_back(fmt::format("{} {}, not {}", key, value.dump(), now[key].dump()));
  }
  return found;
}

}  // namespace nnladder
