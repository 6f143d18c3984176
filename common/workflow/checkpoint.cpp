#include "common/workflow/checkpoint.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include "common/error.hpp"
#include "common/formats/json_names.hpp"
#include "common/workflow/config.hpp"

namespace nnladder {

// These member names are the file format's keys: renaming one needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Augmentation, flip, shift, alternates, reflects)
#define NNL_FIELD(field, ...) field,
#define NNL_RECIPE_FIELDS NNL_RECIPE_OPTIONS(NNL_FIELD) beta1, beta2, epsilon
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, NNL_RECIPE_FIELDS)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestEpoch, epoch, loss)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Score, loss, correct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochResult, total, samples, seconds, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRecord, recipe, stage, precision, threads, data_path, data_fingerprint,
                                   epochs)

namespace {

using nlohmann::json;

constexpr const char* kRunKey = "run";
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

std::string fingerprint(const Dataset& data) {
  uLong checksum = 0;
  const auto add = [&](const auto& values) {
    if (!values.empty())
      checksum =
          crc32_z(checksum, reinterpret_cast<const Bytef*>(values.data()), values.size() * sizeof values[0]);
  };
  add(data.bytes);
  for_each_piece(data, add);
  add(data.labels);
  add(data.targets);
  return fmt::format("{} samples, checksum {:08x}", data.count, checksum);
}

void save_checkpoint(const Path& path, const Model& model, const Schema& schema, const State& state,
                     const RunRecord& record) {
  Safetensors file = weights_contents(model, schema, state.parameters);
  if (!state.first_moment.empty()) add_tensors(file, kFirstMoment, model, state.first_moment);
  if (!state.second_moment.empty()) add_tensors(file, kSecondMoment, model, state.second_moment);
  if (record.best) {
    add_tensors(file, kBestWeights, model, record.best->parameters);
    file.metadata[kBestKey] = json(*record.best).dump();
  }
  file.metadata[kRunKey] = json(record).dump(-1, ' ', false, json::error_handler_t::replace);
  save_contents(path, file, record.precision == Precision::kFp64);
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
