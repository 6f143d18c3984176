// The preset `airbench` on the CIFAR-10 record's clock, and its ablations: one JSON object a run.
//   record DATA preset     20 seeds
//   record DATA recipe     each part of the recipe left out in turn
//   record DATA kernels    v4.graph's ideas for batch norm, added one at a time
//
// As in the record, the clock takes the whitening, the training with its augmentation, and the test with its
// own. It leaves out loading the data, drawing the first weights, and moving both to the card.
#include <fmt/format.h>

#include <functional>
#include <regex>

#include "bench/ablations/ablations.hpp"
#include "bench/workloads.hpp"
#include "common/json.hpp"
#include "common/train/test_views.hpp"
#include "common/train/whitening.hpp"
#include "common/workflow/single_run.hpp"

namespace nnladder::bench {
namespace {

constexpr std::uint64_t kFirstSeed = 100'000;  // the recipe was chosen on lower ones

struct Variant {
  std::string name;
  int seeds;
  std::function<void(Plan&)> change = [](Plan&) {};
};

void replace_layers(Plan& plan, const char* pattern, const std::string& with) {
  Model& model = plan.job.model;
  model = parse_model(std::regex_replace(model.text(), std::regex(pattern), with), model.input());
}

std::vector<Variant> recipe_variants() {
  constexpr int kSeeds = 8;
  const auto of_recipe = [](const char* name, void (*change)(Recipe&)) {
    return Variant{name, kSeeds, [change](Plan& plan) { change(plan.job.recipe); }};
  };
  const auto adamw = [](Recipe& r) {
    r = changed(r, {.optimizer = Optimizer::kAdamW,
                    .rate = 0.005,
                    .weight_decay = 0.1,
                    .schedule = Schedule::kOneCycle});
  };
  const auto trained_first_layer = [](Plan& plan) {
    replace_layers(plan, "whiten2", fmt::format("conv{}k2", plan.job.model.layers.front().out.channels));
  };
  return {of_recipe("muon", adamw),
          {"whitening", kSeeds, trained_first_layer},
          of_recipe("dirac", [](Recipe& r) { r.initialization = Initialization::kTorch; }),
          of_recipe("bn-lr-factor", [](Recipe& r) { r.norm_rate_factor = 1; }),
          {"silu", kSeeds, [](Plan& plan) { replace_layers(plan, "silu", "relu"); }},
          of_recipe("nesterov", [](Recipe& r) { r.nesterov = false; }),
          of_recipe("linear", [](Recipe& r) { r.schedule = Schedule::kCosine; }),
          of_recipe("label-smoothing", [](Recipe& r) { r.label_smoothing = 0; }),
          of_recipe("altflip", [](Recipe& r) { r.augmentation.alternates = false; }),
          of_recipe("reflect", [](Recipe& r) { r.augmentation.reflects = false; }),
          {"test-augment", kSeeds, [](Plan& plan) { set_views(plan.schema, {}); }}};
}

std::vector<Variant> kernel_variants() {
  static const Stages kStages = norm_ablations();
  std::vector<Variant> variants;
  for (const Stage& stage : kStages)
    variants.push_back({stage.name, 3, [&stage](Plan& plan) { plan.stage = &stage; }});
  variants.push_back({"v4.graph", 3});
  return variants;
}

nlohmann::ordered_json run_once(Plan& plan, std::uint64_t seed) {
  Job& job = plan.job;
  job.recipe.seed = seed;
  plan.start = initial_state(job.model, job.recipe.initialization, seed);
  const Stopwatch whitening;
  fit_whitening(job.model, *job.data, plan.start.parameters);
  const double whiten_seconds = whitening.seconds();
  SingleRun training(plan, {}, {});
  const Stopwatch clock;
  training.run({});
  const double train_seconds = clock.seconds();
  const double accuracy = training.assess(*plan.data.test).metrics.accuracy;
  const double seconds = clock.seconds();
  return {{"accuracy", accuracy},
          {"seconds", whiten_seconds + seconds},
          {"test_seconds", seconds - train_seconds},
          {"step_us", 1e6 * train_seconds / job.recipe.epochs / job.steps_per_epoch()},
          {"epochs", job.recipe.epochs},
          {"batch", job.batch_rows()},
          {"samples", job.data->count}};
}

void run_all(const std::string& path, const std::vector<Variant>& variants) {
  Config config;
  config.model = "airbench";
  DataRequest request;
  request.path = path;
  const Plan preset = load_plan(config, request, stages(), {});
  Plan warm_up = preset;
  run_once(warm_up, 0);
  for (const Variant& variant : variants) {
    Plan plan = preset;
    variant.change(plan);
    for (int i = 0; i < variant.seeds; ++i) {
      auto row = run_once(plan, kFirstSeed + i);
      row["name"] = variant.name;
      fmt::print("{}\n", row.dump());
    }
  }
}

}  // namespace
}  // namespace nnladder::bench

int main(int argc, char** argv) try {
  using namespace nnladder::bench;
  const std::string group = argc == 3 ? argv[2] : "";
  if (group != "preset" && group != "recipe" && group != "kernels")
    throw std::invalid_argument("usage: record DATA preset|recipe|kernels");
  run_all(argv[1], group == "preset" ? std::vector<Variant>{{"preset", 20}}
                                     : (group == "recipe" ? recipe_variants() : kernel_variants()));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
