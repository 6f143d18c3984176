// predict/MODEL:ROWS/STAGE/PRECISION: a kept predictor of the public library, from MNIST's test images in
// ordinary host memory to their labels there. peers/predict.py does the same in PyTorch.
#include <fmt/format.h>

#include <nnladder/nnladder.hpp>

#include "bench/harness.hpp"
#include "common/stopwatch.hpp"

namespace nnladder::bench {
namespace {

// The median of as many calls as fit a twentieth of a second.
double time_calls(const Network::Predictor& predictor, Features images) {
  std::vector<double> seconds;
  for (const Stopwatch all; all.seconds() < 0.05;) {
    const Stopwatch one;
    benchmark::DoNotOptimize(predictor.classify(images));
    seconds.push_back(one.seconds());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

// Throws unless nearly all labels are those of the CPU. Rounding may turn a few close calls.
void validate(const Network::Predictor& predictor, const Network::Predictor& on_cpu, Features images) {
  const std::vector<int> labels = predictor.classify(images);
  const std::vector<int> expected = on_cpu.classify(images);
  std::size_t different = 0;
  for (std::size_t i = 0; i < labels.size(); ++i)
    different += static_cast<std::size_t>(labels[i] != expected[i]);
  if (200 * different > labels.size())
    throw std::runtime_error(fmt::format("{} labels differ from the CPU's", different));
}

void add_preset(const Data& data, const char* preset) {
  Settings settings;
  settings.model = preset;
  settings.batch = 64;
  settings.limit = 2000;
  const Network network = Network::train(data, settings);
  const Network::Predictor on_cpu = network.predictor({.stage = "v1", .precision = "fp32"});
  std::vector predictors{on_cpu};
  for (const char* precision : {"", "fp32"}) {
    const Network::Predictor other = network.predictor({.precision = precision});
    if (other.stage() != on_cpu.stage() &&
        (predictors.size() == 1 || other.precision() != predictors[1].precision()))
      predictors.push_back(other);
  }
  const Dataset& test = mnist().test;
  for (const Network::Predictor& predictor : predictors) {
    for (const int rows : {test.count, 1}) {
      const Features images(test.bytes.data(), static_cast<std::size_t>(rows) * test.shape.size());
      add(fmt::format("predict/{}:{}/{}/{}", preset, rows, predictor.stage(), predictor.precision()), 5,
          [=, validated = std::make_shared<bool>()](benchmark::State&) {
            if (!std::exchange(*validated, true)) validate(predictor, on_cpu, images);
            return time_calls(predictor, images);
          });
    }
  }
}

}  // namespace

void register_benchmarks() {
  const Data data = Data::load("mnist");
  for (const char* preset : {"mlp", "cnn"}) add_preset(data, preset);
}

}  // namespace nnladder::bench
