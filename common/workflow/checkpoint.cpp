#include "common/workflow/checkpoint.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <nlohmann/json.hpp>

#include "common/error.hpp"

namespace nnladder {

NLOHMANN_JSON_SERIALIZE_ENUM(Optimizer, {{Optimizer::kSgd, "sgd"},
                                         {Optimizer::kAdam, "adam"},
                                         {Optimizer::kAdamW, "adamw"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Schedule, {{Schedule::kConstant, "constant"},
                                        {Schedule::kCosine, "cosine"},
                                        {Schedule::kOneCycle, "one-cycle"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Loss, {{Loss::kCrossEntropy, "cross-entropy"}, {Loss::kMse, "mse"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Initialization, {{Initialization::kByActivation, "by-activation"},
                                              {Initialization::kHe, "he"},
                                              {Initialization::kXavier, "xavier"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Precision, {{Precision::kFp32, "fp32"},
                                         {Precision::kFp64, "fp64"},
                                         {Precision::kTf32, "tf32"},
                                         {Precision::kBf16, "bf16"}})

// These member names are the file format's keys: renaming one needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, epochs, batch, rate, optimizer, momentum, beta1, beta2, epsilon,
                                   weight_decay, schedule, loss, initialization, seed, shuffle)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Score, loss, correct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochResult, total, samples, seconds, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRecord, recipe, stage, precision, threads, data_path, data_fingerprint,
                                   epochs)

namespace {

constexpr const char* kRunKey = "run";
constexpr const char* kFirstMoment = "optimizer.first.";
constexpr const char* kSecondMoment = "optimizer.second.";

}  // namespace

std::string fingerprint(const Dataset& data) {
  uLong checksum = 0;
  const auto add = [&](const auto& values) {
    if (!values.empty())
      checksum =
          crc32_z(checksum, reinterpret_cast<const Bytef*>(values.data()), values.size() * sizeof values[0]);
  };
  add(data.bytes);
  add(data.floats);
  add(data.labels);
  add(data.targets);
  return fmt::format("{} samples, checksum {:08x}", data.count, checksum);
}

void save_checkpoint(const Path& path, const Model& model, const Schema& schema, const State& state,
                     const RunRecord& record) {
  Safetensors file = weights_contents(model, schema, state.parameters);
  if (!state.first_moment.empty()) add_tensors(file, kFirstMoment, model, state.first_moment);
  if (!state.second_moment.empty()) add_tensors(file, kSecondMoment, model, state.second_moment);
  file.metadata[kRunKey] =
      nlohmann::json(record).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  save_contents(path, file, record.precision == Precision::kFp64);
}

RunRecord record_of(const WeightsFile& file) {
  if (!file.metadata().contains(kRunKey)) {
    throw InputError(
        fmt::format("{}: holds weights but no run to resume; start from it with --weights", file.name()));
  }
  try {
    auto record = nlohmann::json::parse(file.metadata().at(kRunKey)).get<RunRecord>();
    const bool sound =
        record.recipe.batch >= 1 && record.recipe.epochs >= 0 && record.threads >= 0 &&
        record.threads <= 1024 &&
        std::ranges::all_of(record.epochs, [](const EpochResult& epoch) { return epoch.steps >= 0; });
    if (sound) return record;
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): reported below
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

std::vector<std::string> differences(const Recipe& recorded, const Recipe& given) {
  const nlohmann::json before = recorded;
  const nlohmann::json now = given;
  std::vector<std::string> found;
  for (const auto& [key, value] : before.items()) {
    if (key != "epochs" && value != now[key])
      found.push_back(fmt::format("{} {}, not {}", key, value.dump(), now[key].dump()));
  }
  return found;
}

}  // namespace nnladder
