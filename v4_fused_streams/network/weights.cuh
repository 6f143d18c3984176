#pragma once

#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

template <class T>
__global__ void narrow_kernel(const float* from, T* to, int count) {
  const int i = cuda::thread_index();
  if (i < count) to[i] = static_cast<T>(from[i]);
}

template <class T>
Parameters<T> allocate_parameters(const Layout& layout, const UpdateRule<float>& rule,
                                  cuda::DeviceMemory& memory) {
  const cuda::DeviceState<float> master(layout.parameter_count(), rule.moments, memory);
  auto* gradients = memory.zeros<float>(rule.is_muon ? master.count : 0);
  if constexpr (std::is_same_v<T, float>) {
    return {master, master.parameters, rule, gradients};
  } else {
    return {master, memory.zeros<T>(master.count), rule, gradients};
  }
}

// A model's parameters on the GPU. An engine and its predictor share them.
template <class T>
class Weights {
 public:
  // Throws InputError if a batch of `rows` is too large to index.
  Weights(const Model& model, int rows, const LayoutOptions& options, const UpdateRule<float>& rule,
          cuda::Gpu& gpu)
      : gpu_(gpu),
        layout_(model, rows, options),
        parameters_(allocate_parameters<T>(layout_, rule, gpu.memory)) {}

  const Layout& layout() const { return layout_; }
  const Parameters<T>& parameters() const { return parameters_; }
  Setup<T> setup(int rows, Precision precision, bool trains) const {
    return {parameters_, layout_, gpu_, rows, precision, trains};
  }

  void load(const State& state) const {
    gpu_.memory.confirm();
    parameters_.master.load(state, layout_, gpu_.stream);
    narrow();
    gpu_.stream.synchronize();
  }
  // Enqueues making the GEMMs' copy from the master weights. The update's epilogue does this by itself.
  void narrow() const {
    if constexpr (!std::is_same_v<T, float>) {
      const cuda::DeviceState<float>& master = parameters_.master;
      cuda::launch({"narrow", 1.0 * master.count * (sizeof(float) + sizeof(T))}, narrow_kernel<T>,
                   cuda::one_thread_each(master.count, gpu_.stream), master.parameters, parameters_.operands,
                   static_cast<int>(master.count));
    }
  }
  State state() const { return parameters_.master.state(layout_); }

 private:
  cuda::Gpu& gpu_;
  Layout layout_;
  Parameters<T> parameters_;
};

}  // namespace nnladder::v4
