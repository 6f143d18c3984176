// A model as fused layers, and the order in which a step launches them.
#pragma once

#include <array>
#include <optional>

#include "common/train/loss.hpp"
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/onchip/conv/stack.cuh"

namespace nnladder::v4 {

struct LossTask;

struct NetworkOptions {
  int rows = 0;                     // of the largest batch, if that is more than the job's
  bool side_streams = false;        // weight gradients overlap with the rest of the backward pass
  bool pdl = false;                 // see cuda::Launch::pdl
  bool stack_convolutions = false;  // see onchip/conv_stack.cu
};

// One step's batch, in device memory.
template <class T>
struct StepInput {
  const T* inputs;
  const float* targets;
  const StepRates<float>* rates;
  Score* scores;
  int rows;
};

template <class T>
class Network {
 public:
  Network(const Job& job, MakeGemms<T> make_gemms, const NetworkOptions& options, const cuda::Device& device,
          cuda::DeviceMemory& memory, cudaStream_t stream);

  const Layout& layout() const { return layout_; }
  int rows() const { return rows_; }
  const Parameters<T>& parameters() const { return parameters_; }
  void load(const State& state) const;
  State state() const { return parameters_.master.state(layout_); }

  // Both only enqueue. Whatever enters the main stream afterwards sees the result.
  void step(const StepInput<T>& input) const;
  const float* infer(const T* inputs, int rows) const;  // [rows][outputs], in device memory

 private:
  const T* input_of(std::size_t fused, const T* inputs) const {
    return fused == 0 ? inputs : fused_layers_[fused - 1].output;
  }
  std::size_t stacked_layers() const { return stack_ ? stack_->units() : 0; }
  bool ends_in_head() const;
  void forward(const T* inputs, const LossTask& task) const;

  int rows_;
  Layout layout_;
  Loss loss_;
  bool branches_;
  Parameters<T> parameters_;
  std::vector<FusedLayer<T>> fused_layers_;
  std::size_t first_trained_ = 0;
  float* logits_;
  std::unique_ptr<Gemms<T>> gemms_;
  std::optional<conv::Stack> stack_;  // stands in for the first fused layers
  std::vector<cuda::Stream> side_streams_;
  std::array<StreamContext, kStreams> streams_;
  cuda::Event handover_;
};

}  // namespace nnladder::v4
