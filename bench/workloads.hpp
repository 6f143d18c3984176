// The jobs that the study measures. peers/peers.py runs the same five.
#pragma once

#include <array>
#include <string>

#include "common/formats/load.hpp"
#include "common/train/stage.hpp"

namespace nnladder::bench {

const TrainingData& mnist();
const Stages& stages();

struct Workload {
  const char* preset;
  int batch;

  std::string name() const;
  // The preset's layers at a constant rate: plain SGD for an MLP, Adam for a CNN.
  Job job() const;
};

constexpr std::array<Workload, 5> kWorkloads{
    {{"mlp", 128}, {"mlp-deep", 100}, {"mlp-wide", 2048}, {"cnn", 256}, {"cnn-wide", 512}}};

// The preset with its own recipe, as `nnladder train --model PRESET` runs it.
Job preset_job(const char* preset);

State start_of(const Job& job);

// Takes one step of the job at its full size, on the stage and on FP64 v1.openmp, and throws if they
// disagree.
void validate(const Stage& stage, const Job& job);

}  // namespace nnladder::bench
