// The reference itself, FP64 v1.sequential, against two independent sources: calculus and PyTorch.
#include <gtest/gtest.h>

#include "common/formats/safetensors.hpp"
#include "common/json.hpp"
#include "common/train/names.hpp"
#include "common/validation/compare.hpp"
#include "common/validation/harness.hpp"
#include "tests/cases.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

void expect_true_gradient(Case description) {
  // One step of plain SGD at rate 1 over all the data moves the weights by minus the gradient.
  const Recipe given = description.recipe;
  description.recipe = {.batch = description.samples,
                        .rate = 1,
                        .loss = given.loss,
                        .augmentation = given.augmentation,
                        .label_smoothing = given.label_smoothing,
                        .class_weights = given.class_weights};
  Problem problem(description);
  problem.job.precision = Precision::kFp64;
  const auto engine = v1::make_sequential(problem.job);
  const std::vector<double> update = record_trace(*engine, problem.start, 1).first_update;

  constexpr double kStep = 1e-6;
  const auto loss_with = [&](std::size_t i, double change) {
    State state = problem.start;
    state.parameters[i] += change;
    std::vector<Score> scores;
    run_steps(*engine, state, 1, scores);
    return scores[0].loss / description.samples;
  };
  for (const Tensor& tensor : problem.job.model.tensors()) {
    if (!tensor.is_trained) continue;
    std::vector<double> analytic;
    std::vector<double> numeric;
    for (std::size_t i = tensor.offset; i < tensor.offset + tensor.size; i += 1 + tensor.size / 100) {
      analytic.push_back(-update[i]);
      numeric.push_back((loss_with(i, kStep) - loss_with(i, -kStep)) / (2 * kStep));
    }
    EXPECT_LT(relative_error(analytic, numeric), 1e-6) << problem.name << ": " << tensor.name;
  }
}

TEST(Reference, MatchesFiniteDifferences) {
  for (const Case& description : awkward_cases()) expect_true_gradient(description);
  for (int seed = 0; seed < 16; ++seed) expect_true_gradient(random_case(seed));
  for (const Case& description : extended_cases()) expect_true_gradient(description);
  for (const Case& description : airbench_cases()) expect_true_gradient(description);
  for (const Case& description : random_extended_cases(4)) expect_true_gradient(description);
}

template <class Enum>
Enum named(const std::string& name) {
  const std::optional<Enum> value = parse_name<Enum>(name);
  EXPECT_TRUE(value) << name;
  return value.value_or(Enum());
}

Recipe recipe_of(const nlohmann::json& job) {
  const auto betas = job.value("betas", std::vector{0.0, 0.0});
  return {.epochs = 2,
          .batch = job["batch"],
          .rate = job["lr"],
          .optimizer = named<Optimizer>(job["optimizer"]),
          .momentum = job.value("momentum", 0.0),
          .beta1 = betas[0],
          .beta2 = betas[1],
          .weight_decay = job["weight_decay"],
          .schedule = named<Schedule>(job["schedule"]),
          .loss = job["task"] == "cross-entropy" ? Loss::kCrossEntropy : Loss::kMse,
          .shuffle = false,
          .label_smoothing = job.value("label_smoothing", 0.0),
          .class_weights = {job.value("balanced", false)},
          .nesterov = job.value("nesterov", false),
          .norm_rate_factor = job.value("bn_lr_factor", 1.0),
          .sgd_rate_factor = job.value("sgd_lr_factor", 1.0)};
}

class PyTorch : public testing::TestWithParam<const char*> {};

TEST_P(PyTorch, GivesTheSameLogitsLossesAndWeights) {
  const std::string name = std::string("torch-") + GetParam() + ".safetensors";
  const Safetensors file = parse_safetensors(read_file(fixtures() / name), name);
  const auto description = nlohmann::json::parse(file.metadata.at("job"));
  const std::vector<int> sides(file.tensors.at("x").shape.begin(), file.tensors.at("x").shape.end());
  const std::vector<double>& x = file.tensors.at("x").values;
  const std::vector<double>& targets = file.tensors.at("targets").values;
  Dataset data;
  data.count = sides[0];
  data.shape = {sides[1], sides[2], sides[3]};
  data.floats.edit().assign(x.begin(), x.end());
  data.targets.assign(targets.begin(), targets.end());
  data.target_width = static_cast<int>(targets.size()) / data.count;
  if (description["task"] == "cross-entropy") {
    for (int sample = 0; sample < data.count; ++sample)
      data.labels.push_back(index_of_largest(&targets[sample * data.target_width], data.target_width));
    data.classes.resize(std::exchange(data.target_width, 0));
    data.targets.clear();
  }
  const Job job{parse_model(description["layers"].get<std::string>(), data.shape), recipe_of(description),
                &data, Precision::kFp64};

  const auto parameters = [&](const std::string& prefix) {
    std::vector<double> values;
    for (const Tensor& tensor : job.model.tensors()) {
      const StoredTensor& stored = file.tensors.at(prefix + tensor.name);
      EXPECT_EQ(stored.shape, tensor.shape);
      values.insert(values.end(), stored.values.begin(), stored.values.end());
    }
    return values;
  };
  const Trace trace = record_trace(*v1::make_sequential(job), {parameters("start."), {}, {}}, 10);
  EXPECT_LT(relative_error(trace.logits, file.tensors.at("logits").values), 1e-10);
  EXPECT_LT(relative_error(trace.losses, file.tensors.at("losses").values), 1e-10);
  EXPECT_LT(relative_error(trace.parameters, parameters("end.")), 1e-10);
}

INSTANTIATE_TEST_SUITE_P(Reference, PyTorch,
                         testing::Values("sgd", "momentum", "adam", "adamw", "conv", "strides", "ties",
                                         "resnet", "norms", "weighted", "nesterov", "muon", "airbench"));

}  // namespace
}  // namespace nnladder::test
