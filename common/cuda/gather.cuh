// From samples as the data set stores them to a batch as the kernels want it.
#pragma once

#include "common/cuda/launch.cuh"
#include "common/cuda/pack.cuh"
#include "common/cuda/ptx/shared_memory.cuh"
#include "common/model/layout.hpp"
#include "common/train/job.hpp"

namespace nnladder::cuda {

// Returns use(samples, whether they are bytes) on one of two paths. On each, the compiler knows how they are
// stored. So Samples::plain_feature has no branch there, and many of its loads can be on their way at once.
template <class Use>
__device__ __forceinline__ auto with_known_storage(const Samples samples, const Use& use) {
  if (samples.bytes != nullptr) return use(samples, std::true_type());
  return use(samples, std::false_type());
}

// One sample's inputs, by `threads` threads. Each owns kWidth neighbouring values at a time, and has kAtOnce
// such packs on their way.
template <int kWidth, int kAtOnce>
class RowGather {
 public:
  __device__ RowGather(const Samples& samples, int sample, int thread, int threads)
      : samples_(samples), sample_(sample), thread_(thread), threads_(threads) {}

  // Both call keep(i, values), where value j is feature sources[i + j].
  template <class Real, class Keep>
  __device__ void inputs(const std::int32_t* sources, int size, const Keep& keep) const {
    if (samples_.rules != nullptr)
      return copy<Real, 1>(sources, size, keep,
                           [&](int index) { return samples_.ruled_feature(sample_, index); });
    with_known_storage(samples_, [&]<class AreBytes>(const Samples& known, AreBytes) {
      const auto feature = [&](int index) { return known.plain_feature<Real>(sample_, index); };
      copy<Real, AreBytes::value ? kAtOnce : 1>(sources, size, keep, feature);
    });
  }
  template <class Real, class Keep>
  __device__ void inputs(const std::int32_t* sources, int size, const PictureView& view,
                         const Keep& keep) const {
    copy<Real, 1>(sources, size, keep,
                  [&](int index) { return view.feature<Real>(samples_, sample_, index); });
  }

  // No branch stands between the loads, since each would then wait for the one before.
  template <class Real, int kPacks, class Keep, class Feature>
  __device__ void copy(const std::int32_t* sources, int size, const Keep& keep,
                       const Feature& feature) const {
#pragma unroll 1
    for (int first = thread_ * kWidth; first < size; first += kPacks * threads_ * kWidth) {
      Pack<Real, kWidth> values[kPacks];
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        const auto source = load<kWidth>(sources + min(first + pack * threads_ * kWidth, size - kWidth));
#pragma unroll
        for (int j = 0; j < kWidth; ++j) {
          const Real value = feature(max(source[j], 0));
          values[pack][j] = source[j] < 0 ? 0 : value;
        }
      }
#pragma unroll
      for (int pack = 0, i = first; pack < kPacks; ++pack, i += threads_ * kWidth) {
        if (i < size) keep(i, values[pack]);
      }
    }
  }

 private:
  const Samples& samples_;
  int sample_;
  int thread_;
  int threads_;
};

// A block owns one row. Augmentation takes registers, and so has a kernel of its own. An im2col matrix has
// each pixel many times, so that kernel `stages` the augmented picture in shared memory if it fits.
template <class T, int kWidth, bool kAugmented>
__global__ void gather_kernel(Samples samples, Batch batch, const std::int32_t* __restrict__ sources,
                              int size, T* __restrict__ inputs, float* __restrict__ targets,
                              [[maybe_unused]] bool stages) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const std::size_t row = blockIdx.x;
  const int sample = batch.sample(blockIdx.x);
  const RowGather<kWidth, 2> own(samples, sample, threadIdx.x, blockDim.x);
  const auto keep = [&](int i, const Pack<Real, kWidth>& values) {
    store(inputs + row * size + i, values.template as<T>());
  };
#pragma unroll 1
  for (int i = threadIdx.x; i < samples.outputs; i += blockDim.x)
    targets[row * samples.outputs + i] = samples.target(sample, i);
  if constexpr (!kAugmented) {
    own.template inputs<Real>(sources, size, keep);
  } else if (!stages) {
    own.template inputs<Real>(sources, size, batch.view(blockIdx.x), keep);
  } else {
    Real* picture = dynamic_shared<Real>();
    const PictureView view = batch.view(blockIdx.x);
#pragma unroll 4
    for (int i = threadIdx.x; i < samples.features; i += blockDim.x)
      picture[i] = view.feature<Real>(samples, sample, i);
    __syncthreads();  // the picture is staged
    own.template copy<Real, 2>(sources, size, keep, [&](int index) { return picture[index]; });
  }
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
    const std::size_t picture_bytes = on_device.features * std::max(sizeof(T), sizeof(float));
    const bool stages = batch.augmenter.is_on() && size_ > 2 * on_device.features &&
                        picture_bytes <= SharedMemoryOptIn::kBytesWithoutAsking;
    launch({"gather", batch.rows * (on_device.stored_bytes() + sizeof(T) * size_)},
           batch.augmenter.is_on() ? gather_kernel<T, kWidth, true> : gather_kernel<T, kWidth, false>,
           {batch.rows, threads, stream, stages ? picture_bytes : 0}, on_device, batch, sources_, size_,
           inputs_, targets_, stages);
  }

  // Now, and not at its first launch.
  static void load_kernel() {
    for (auto* kernel : {gather_kernel<T, kWidth, false>, gather_kernel<T, kWidth, true>}) load_now(kernel);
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
