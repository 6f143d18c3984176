// From samples as the data set stores them to a batch as the kernels want it.
#pragma once

#include "common/cuda/launch.cuh"
#include "common/cuda/pack.cuh"
#include "common/model/layout.hpp"
#include "common/train/job.hpp"

namespace nnladder::cuda {

// inputs[row][i] = feature sources[i] of the row's sample, augmented if the batch is, and targets[row] = its
// target vector. A block owns one row; a thread owns kWidth neighbouring values at a time.
template <class T, int kWidth>
__global__ void gather_kernel(Samples samples, Batch batch, const std::int32_t* __restrict__ sources,
                              int size, T* __restrict__ inputs, float* __restrict__ targets) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const std::size_t row = blockIdx.x;
  const int sample = batch.sample(static_cast<int>(row));
  for (int i = threadIdx.x; i < samples.outputs; i += blockDim.x) {
    targets[row * samples.outputs + i] = samples.target(sample, i);
  }
  const auto copy = [&](const auto& feature) {
#pragma unroll 2
    for (int i = threadIdx.x * kWidth; i < size; i += blockDim.x * kWidth) {
      const Pack<std::int32_t, kWidth> source = load<kWidth>(sources + i);
      Pack<Real, kWidth> values;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        const Real value = feature(max(source[j], 0));  // no branch between the loads
        values[j] = source[j] < 0 ? 0 : value;
      }
      store(inputs + row * size + i, values.template as<T>());
    }
  };
  if (!batch.augmenter.is_on()) return copy([&](int index) { return samples.feature<Real>(sample, index); });
  const PictureView view = batch.view(static_cast<int>(row));
  copy([&](int index) { return view.feature<Real>(samples, sample, index); });
}

// Room for `rows` gathered samples. The layout's alignment must be a multiple of kWidth.
template <class T, int kWidth>
class Gathered {
 public:
  Gathered(const Layout& layout, std::size_t rows, DeviceMemory& memory)
      : size_(layout.input().size()),
        outputs_(layout.output().channels),
        sources_(memory.zeros<std::int32_t>(size_)),
        inputs_(memory.zeros<T>(rows * size_)),
        targets_(memory.zeros<float>(rows * outputs_)) {
    upload(sources_, layout.input_sources());
  }

  void gather(const Samples& on_device, const Batch& batch, cudaStream_t stream) const {
    // Every warp works out the shuffle. So once the rows alone fill the card, fewer warps are faster.
    const int rounds = batch.rows > 8192 ? 2 : 1;
    const int threads = std::min(kBlock, round_up(ceil_div(size_ / kWidth, rounds), kWarp));
    const double stored = on_device.features * (on_device.bytes != nullptr ? 1.0 : sizeof(float));
    launch({"gather", batch.rows * (stored + sizeof(T) * size_)}, gather_kernel<T, kWidth>,
           {batch.rows, threads, stream}, on_device, batch, sources_, size_, inputs_, targets_);
  }

  // Now, and not at its first launch.
  static void load_kernel() {
    cudaFuncAttributes unused{};
    check(cudaFuncGetAttributes(&unused, gather_kernel<T, kWidth>), "cudaFuncGetAttributes");
  }

  const T* inputs(std::size_t row = 0) const { return inputs_ + row * size_; }
  const float* targets(std::size_t row = 0) const { return targets_ + row * outputs_; }

 private:
  int size_;
  int outputs_;
  std::int32_t* sources_;
  T* inputs_;
  float* targets_;
};

}  // namespace nnladder::cuda
