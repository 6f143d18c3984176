// The jobs that the study measures. peers/peers.py runs the same ten.
#pragma once

#include <array>
#include <string>

#include "common/formats/load.hpp"
#include "common/train/stage.hpp"

namespace nnladder::bench {

const TrainingData& mnist();
const Stages& stages();

// The precision of its rung, if that is not its default. The CPU's neighbours on the ladder are FP32.
std::optional<Precision> rung_precision(const Stage& stage);

struct Workload {
  const char* preset;  // or just a name, if it has layers of its own
  int batch;
  const char* layers = nullptr;

  std::string name() const;
  // Its layers at a constant rate: plain SGD for an MLP, Adam for a CNN.
  Job job() const;
};

constexpr std::array<Workload, 5> kWorkloads{
    {{"mlp", 128}, {"mlp-deep", 100}, {"mlp-wide", 2048}, {"cnn", 256}, {"cnn-wide", 512}}};

// Those whose kernels are timed one by one.
constexpr std::array<Workload, 3> kProfiled{kWorkloads[0], kWorkloads[2], kWorkloads[3]};

// The shapes that textbooks and the frameworks' own examples train. Only the top of the ladder is timed on
// them.
constexpr std::array<Workload, 5> kTextbookWorkloads{
    {{"mlp-300", 128, "dense300,relu,dense100,relu,dense10"},
     {"mlp-512", 128, "dense512,relu,dense512,relu,dense10"},
     {"cnn-lenet", 64, "conv6k5p2,relu,pool2,conv16k5,relu,pool2,dense120,relu,dense84,relu,dense10"},
     {"cnn-keras", 128, "conv32k3,relu,pool2,conv64k3,relu,pool2,dense10"},
     {"cnn-torch", 64, "conv32k3,relu,conv64k3,relu,pool2,dense128,relu,dense10"}}};

// Three of them with the dropout of their examples.
constexpr std::array<Workload, 3> kDropoutWorkloads{
    {{"mlp-512", 128, "dense512,relu,dropout0.2,dense512,relu,dropout0.2,dense10"},
     {"cnn-keras", 128, "conv32k3,relu,pool2,conv64k3,relu,pool2,dropout0.5,dense10"},
     {"cnn-torch", 64, "conv32k3,relu,conv64k3,relu,pool2,dropout0.25,dense128,relu,dropout0.5,dense10"}}};

// The preset with its own recipe, as `nnladder train --model PRESET` runs it.
Job preset_job(const char* preset);

State start_of(const Job& job);

// Takes one step of the job at its full size, on the stage and on FP64 v1.openmp, and throws if they
// disagree.
void validate(const Stage& stage, const Job& job);

}  // namespace nnladder::bench
