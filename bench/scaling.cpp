// mlp:128 with one thing changed: batch/N, width/N, samples/N (for 100 epochs) and neighbour/WHAT.
#include <fmt/format.h>

#include "bench/harness.hpp"

namespace nnladder::bench {
namespace {

void add_point(const std::string& family, const Job& job, double seconds = 0.02, bool inference = false) {
  for (const Stage& stage : stages()) {
    for (const char* shown :
         {"v1.sequential", "v1.openmp", "v2.naive", "v3.vectorized", "v4.graph", "v4.onchip"}) {
      if (stage.name == shown) add_training(family, stage, job, std::nullopt, {3, seconds}, inference);
    }
  }
}

Job with_layers(Job job, int hidden, int outputs) {
  job.model = parse_model(fmt::format("dense{},relu,dense{}", hidden, outputs), job.data->shape);
  return job;
}

// MNIST with some digits split into several classes.
Dataset with_classes(int classes) {
  Dataset data = mnist().train;
  for (int i = 0; i < data.count; ++i) data.labels[i] = (data.labels[i] + 10 * (i % 3)) % classes;
  data.classes.resize(classes);
  return data;
}

// The top stage must not be tuned to one shape.
void add_neighbours(const Job& base) {
  static const Dataset kLetters = with_classes(26);
  Job letters = with_layers(base, 128, kLetters.outputs());
  letters.data = &kLetters;
  Job preset = preset_job("mlp");
  preset.recipe.epochs = 1;
  const std::pair<const char*, Job> neighbours[] = {{"preset-recipe", preset},
                                                    {"batch-100", Workload{"mlp", 100}.job()},
                                                    {"batch-512", Workload{"mlp", 512}.job()},
                                                    {"96-units", with_layers(base, 96, 10)},
                                                    {"200-units", with_layers(base, 200, 10)},
                                                    {"26-classes", letters}};
  for (const auto& [name, job] : neighbours) {
    const Stage& best = *choose_stage(stages(), "auto", std::nullopt, job).stage;
    add_training(fmt::format("neighbour/{}", name), best, job, std::nullopt, {}, false);
  }
}

}  // namespace

void register_benchmarks() {
  const Job base = kWorkloads.front().job();
  for (int batch = 1; batch <= 4096; batch *= 4) {
    Job job = Workload{"mlp", batch}.job();
    job.recipe.rate *=
        std::min(1.0, 1.0 * batch / base.recipe.batch);  // so that noisier steps do not diverge
    add_point(fmt::format("batch/{}", batch), job, 0.02, true);
  }
  for (int width = 32; width <= 4096; width *= 2) {
    add_point(fmt::format("width/{}", width), with_layers(base, width, 10));
  }
  static std::array<Dataset, 3> parts;
  int samples = 256;
  for (Dataset& part : parts) {
    part = mnist().train;
    keep_first(part, samples);
    Job job = base;
    job.data = &part;
    job.recipe.epochs = 100;
    add_point(fmt::format("samples/{}", samples), job, 0.1);
    samples *= 10;
  }
  add_neighbours(base);
}

}  // namespace nnladder::bench
