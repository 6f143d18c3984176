// choice/N:MODEL:BATCH/STAGE/PRECISION: seeded random MLPs on v4.graph, and on what `auto` takes if that is
// another.
#include <fmt/format.h>

#include <cmath>
#include <map>

#include "bench/harness.hpp"
#include "common/random.hpp"

namespace nnladder::bench {
namespace {

constexpr int kModels = 30;

// MNIST's bytes, cut into samples of another size.
const Dataset& recut(int features, int classes) {
  static std::map<std::pair<int, int>, Dataset> made;
  const auto [entry, is_new] = made.try_emplace({features, classes});
  Dataset& data = entry->second;
  if (!is_new) return data;
  const Dataset& whole = mnist().train;
  data.shape = {features, 1, 1};
  data.count = std::min(whole.count, static_cast<int>(whole.bytes.size() / features));
  data.bytes.edit().assign(whole.bytes.begin(), whole.bytes.begin() + std::ptrdiff_t{data.count} * features);
  data.classes.resize(classes);
  for (int i = 0; i < data.count; ++i) data.labels.push_back((whole.labels[i] + 10 * i) % classes);
  return data;
}

// Widths and batches are uniform in their logarithm. SGD and Adam take turns.
Job random_job(int number) {
  Random random(number);
  const auto up_to_1024 = [&](double least) {
    return static_cast<int>(std::lround(least * std::pow(1024 / least, random.uniform())));
  };
  const int features = std::array{50, 300, 784, 3072}.at(random.between(0, 3));
  const Dataset& data = recut(features, random.between(0, 2) == 0 ? 100 : 10);
  std::string layers;
  for (int hidden = random.between(1, 5); hidden > 0; --hidden)
    layers += fmt::format("dense{},relu,", up_to_1024(32));
  const Optimizer optimizer = number % 2 == 0 ? Optimizer::kSgd : Optimizer::kAdam;
  return {parse_model(fmt::format("{}dense{}", layers, data.outputs()), data.shape),
          {.epochs = 1, .batch = up_to_1024(16), .rate = 1e-3, .optimizer = optimizer},
          &data};
}

}  // namespace

void register_benchmarks() {
  for (int number = 0; number < kModels; ++number) {
    const Job job = random_job(number);
    const std::string family =
        fmt::format("choice/{}:{},{}:{}", number, job.data->shape.size(), job.model.text(), job.recipe.batch);
    const Stage* graph = stages_named(stages(), "v4.graph").front();
    const Stage* chosen = choose_stage(stages(), "auto", std::nullopt, job).stage;
    add_training(family, *graph, job, std::nullopt, {3, 0.02}, false);
    if (chosen != graph) add_training(family, *chosen, job, std::nullopt, {3, 0.02}, false);
  }
}

}  // namespace nnladder::bench
