// What the Google Benchmark programs share. harness.cpp has their main().
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

#include "bench/workloads.hpp"

namespace nnladder::bench {

// Each program defines it.
void register_benchmarks();

// `measure` returns one repetition's seconds, and may set counters. An exception fails the benchmark and,
// at the end, the program.
void add(const std::string& name, int repetitions, const std::function<double(benchmark::State&)>& measure);

struct Effort {
  int repetitions = 5;
  double seconds = 0.04;  // a repetition; what takes longer is extrapolated, and labelled so
};

// If the stage runs the job here: FAMILY/STAGE/PRECISION times the job's epochs, with their shuffling, copies
// and metrics. With `inference`, inference/FAMILY/... times the logits of MNIST's test images, from host
// memory and back, a batch at a time.
void add_training(const std::string& family, const Stage& stage, const Job& job,
                  std::optional<Precision> precision, const Effort& effort, bool inference);

// Likewise, kernel/MODEL:BATCH/STAGE/PRECISION/KERNEL times one call of each kernel in a step.
void add_kernels(const Workload& workload, const Stage& stage, Precision precision);

}  // namespace nnladder::bench
