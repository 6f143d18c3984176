// v4.fused
// Bottleneck: in v3 a GEMM writes its accumulators to memory only for a small kernel to read them
//             straight back.
// Remedy:     the GEMM hands its accumulators to an epilogue, which finishes the job while they are on
//             the chip.
// Benchmark:  epoch/mlp:128/v4.fused
//
// An epilogue takes kRows rows by four columns at a time. fetch() loads what it needs from memory and
// store() finishes; they are apart so that a kernel can have many fetches in flight, or start one early.
// The two that follow a convolution also have prefetch(), by which L2 gets a row's values long before.
// with_constants() calls use(copy) in the common cases, with a copy whose choices the compiler knows, and
// returns whether it did.
#pragma once

#include "common/cuda/ptx/prefetch.cuh"
#include "v4_fused_streams/gemm/divisor.cuh"
#include "v4_fused_streams/gemm/moments.cuh"
#include "v4_fused_streams/tiles/activation.cuh"

namespace nnladder::v4 {

// Forward: add the bias, pool, activate. Every activation is monotonic, so pooling first changes nothing.
template <class T, int kRowsAtOnce>
struct Activate {
  static constexpr int kRows = kRowsAtOnce;  // 4 lets it pool
  using Fetched = Quad;
  using Value = T;

  const float* biases;
  T* output;
  std::uint8_t* argmax;  // null: no pool
  int rows;
  int channels;
  int pitch;
  Activation activation;
  MomentParts moments;  // if set, the kernel also takes those of its tile
  Winners<T> winners;   // only conv/patch/ picks them

  static Activate of(const Parameters<T>& parameters, const FusedLayer<T>& fused, int gemm_rows) {
    return {parameters.master.parameters + fused.layer.biases(),
            fused.output,
            fused.argmax,
            gemm_rows,
            fused.out.channels,
            fused.out.pitch,
            fused.activation,
            fused.moments,
            fused.winners};
  }

  // Without a pool, it can as well take one row at a time.
  Activate<T, 1> by_rows() const {
    return {biases, output, nullptr, rows, channels, pitch, activation, moments, winners};
  }

  __device__ void prefetch(int /*row*/, int /*column*/, int /*count*/) const {}
  __device__ Fetched fetch(int /*row*/, int column) const { return load<4>(biases + column); }
  template <class Use>
  __device__ bool with_constants(const Use& use) const {
    Activate relu = *this;
    relu.activation = Activation::kRelu;
    if (activation == Activation::kRelu) use(relu);
    return activation == Activation::kRelu;
  }

  __device__ void store(int row, int column, const Fetched& bias, const Quad (&accumulators)[kRows]) const {
    const auto finish = [&](int output_row, Quad sum) {
      sum += bias;
      cuda::store(output + (output_row * pitch + column),
                  activate_pack(activation, sum, column, channels).template as<T>());
    };
    if (kRows == 1 || argmax == nullptr) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (i == 0 || row + i < rows) finish(row + i, accumulators[i]);
      }
      return;
    }
    Quad best = accumulators[0];
    Pack<std::uint8_t, 4> taken{};
#pragma unroll
    for (int i = 1; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (beats(accumulators[i][j], best[j])) {
          best[j] = accumulators[i][j];
          taken[j] = i;
        }
      }
    }
    cuda::store(argmax + (row / 4 * pitch + column), taken);
    finish(row / 4, best);
  }
};

template <class Epilogue>
constexpr bool kMayMeasure = requires { Epilogue::moments; };

// Backward: takes the gradient by a fused layer's output back through its activation and pool, into its
// `gradient`.
template <class T>
struct PassBack {
  static constexpr int kRows = 1;
  // Whole words. Narrower values would be unpacked at once, and so each fetch would wait for its data.
  struct Fetched {
    Pack<std::uint32_t, sizeof(T)> y;  // four values
    std::uint32_t argmax;              // a byte each
  };

  const T* output;
  const std::uint8_t* argmax;
  T* gradient;
  Activation activation;
  float gain;   // ReLU's slope, with dropout behind it
  int columns;  // of the matrix as which the caller sees `output`
  Divisor pitch;
  PixelGrid pooled;
  Extent unpooled;

  PassBack(const FusedLayer<T>& fused, int columns_seen)
      : output(fused.output),
        argmax(fused.argmax),
        gradient(fused.gradient),
        activation(fused.activation),
        gain(fused.gain),
        columns(columns_seen),
        pitch(fused.out.pitch),
        pooled(fused.out.height, fused.out.width),
        unpooled(fused.layer.out) {}

  __device__ void prefetch(int row, int column, int count) const {
    const int i = row * columns + column;
    if (activation != Activation::kLinear) cuda::prefetch(output + i, count);
    if (argmax != nullptr) cuda::prefetch(argmax + i, count);
  }
  __device__ Fetched fetch(int row, int column) const {
    Fetched fetched{};
    const int i = row * columns + column;
    if (activation != Activation::kLinear)
      fetched.y = load<sizeof(T)>(reinterpret_cast<const std::uint32_t*>(output + i));
    if (argmax != nullptr) fetched.argmax = *reinterpret_cast<const std::uint32_t*>(argmax + i);
    return fetched;
  }
  template <class Use>
  __device__ bool with_constants(const Use& use) const {
    if (activation != Activation::kRelu || argmax != nullptr) return false;
    PassBack copy = *this;
    copy.activation = Activation::kRelu;
    copy.argmax = nullptr;
    use(copy);
    return true;
  }

  __device__ Quad before_activation(const Fetched& fetched, Quad dz) const {
    const Quad values = cuda::same_bits<Pack<T, 4>>(fetched.y).template as<float>();
    with_activation(activation, [&](Activation known) {
#pragma unroll
      for (int j = 0; j < 4; ++j)
        dz[j] *= known == Activation::kRelu && values[j] > 0 ? gain : derivative(known, values[j]);
    });
    return dz;
  }

  __device__ void store(int row, int column, const Fetched& fetched, const Quad (&accumulators)[1]) const {
    const Quad dz = before_activation(fetched, accumulators[0]);
    if (argmax == nullptr) return cuda::store(gradient + (row * columns + column), dz.as<T>());

    // Pixels that no window covers are never written, and stay zero.
    const auto [pixel, channel] = pitch.divide(row * columns + column);
    const auto [sample, y, x] = pooled.locate(pixel);
    const int corner = (sample * unpooled.height + 2 * y) * unpooled.width + 2 * x;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Quad share;
#pragma unroll
      for (int j = 0; j < 4; ++j)
        share[j] = static_cast<std::uint8_t>(fetched.argmax >> 8U * j) == i ? dz[j] : 0.0F;
      cuda::store(gradient + ((corner + i / 2 * unpooled.width + i % 2) * unpooled.pitch + channel),
                  share.as<T>());
    }
  }
};

// A convolution's. Only conv/patch/ takes the sums.
template <class T>
struct PassBackToNorm : PassBack<T> {
  NormSums<T> norm;

  PassBackToNorm(const FusedLayer<T>& fused, int columns_seen)
      : PassBack<T>(fused, columns_seen), norm(fused.norm) {}

  __device__ void prefetch(int row, int column, int count) const {
    PassBack<T>::prefetch(row, column, count);
    if (norm.input == nullptr) return;
    const int i = row * this->columns + column;
    cuda::prefetch(norm.input + i, count);
    if (norm.skipped_gradient != nullptr) cuda::prefetch(norm.skipped_gradient + i, count);
  }
};

// Weight gradient: apply the optimizer, so that the gradient never reaches memory. The biases follow the
// weights, and so are row `outputs` of the same matrix.
//
// With split-K (blockIdx.z), no block has the whole sum. Each then stores its part, and
// finish_update adds the parts in a fixed order and comes back here. Under Muon, the whole sum is stored in
// the same way.
template <class T>
struct Update {
  static constexpr int kRows = 1;
  struct Fetched {
    Quad weight;
    Quad first;
    Quad second;
    StepSettings settings;
  };

  float* weights;
  float* first;
  float* second;
  T* operands;
  UpdateRule<float> rule;
  const StepSettings* settings;
  int depth;
  int count;        // weights and biases
  int trained;      // the same, or the weights alone
  float* partials;  // [split][count]

  Update(const Parameters<T>& all, const PackedLayer& layer, const StepSettings* step_settings)
      : weights(all.master.parameters + layer.weights),
        first(all.rule.moments >= 1 ? all.master.first + layer.weights : nullptr),
        second(all.rule.moments >= 2 ? all.master.second + layer.weights : nullptr),
        operands(all.operands + layer.weights),
        rule(all.rule),
        settings(step_settings),
        depth(layer.depth),
        count(static_cast<int>(layer.parameter_count())),
        trained(layer.trains_biases ? count : static_cast<int>(layer.weight_count())),
        partials(all.gradients != nullptr ? all.gradients + layer.weights : nullptr) {}

  // Of all layers among the Layout's first `count` values, as one row.
  static Update of_first(int count, const Parameters<T>& all, const StepSettings* step_settings) {
    Update update(all, PackedLayer(), step_settings);
    update.count = update.trained = count;
    return update;
  }

  // For a kernel that takes many steps, and has whole sums.
  __device__ Update in_step(const StepSettings* step_settings) const {
    Update update = *this;
    update.settings = step_settings;
    update.partials = nullptr;
    return update;
  }

  NNL_HOST_DEVICE bool has_biases() const { return trained == count; }

  // Read and written, for the profiler.
  double bytes() const {
    if (rule.is_muon) return 1.0 * count * sizeof(float);
    return 1.0 * count *
           (2 * sizeof(float) * (1 + rule.moments) + (std::is_same_v<T, float> ? 0 : sizeof(T)));
  }
  Work work(const char* name, const PackedLayer& layer, int rows) const {
    Work with_gemm = gemm_work(name, layer, rows, sizeof(T));
    with_gemm.bytes += bytes() - sizeof(T) * layer.weight_count();
    return with_gemm;
  }

  __device__ Fetched fetch(int row, int column) const {
    const int i = row * depth + column;
    Fetched fetched{};
    if (partials != nullptr) return fetched;
    fetched.settings = *settings;
    fetched.weight = load<4>(weights + i);
    if (rule.moments >= 1) fetched.first = load<4>(first + i);
    if (rule.moments >= 2) fetched.second = load<4>(second + i);
    return fetched;
  }
  template <class Use>
  __device__ bool with_constants(const Use& use) const {
    if (partials != nullptr) return false;
#pragma unroll
    for (int moments = 0; moments <= 2; ++moments) {
      Update copy = *this;
      copy.rule.moments = moments;
      copy.partials = nullptr;
      if (moments == rule.moments) use(copy);
    }
    return true;
  }

  __device__ void store(int row, int column, Fetched now, const Quad (&accumulators)[1]) const {
    const int i = row * depth + column;
    if (partials != nullptr) return cuda::store(partials + (blockIdx.z * count + i), accumulators[0]);
    if (rule.moments == 0) apply<0>(accumulators[0], now);
    if (rule.moments == 1) apply<1>(accumulators[0], now);
    if (rule.moments == 2) apply<2>(accumulators[0], now);
    cuda::store(weights + i, now.weight);
    if (rule.moments >= 1) cuda::store(first + i, now.first);
    if (rule.moments >= 2) cuda::store(second + i, now.second);
    if constexpr (!std::is_same_v<T, float>) cuda::store(operands + i, now.weight.template as<T>());
  }

  template <int kMoments>
  __device__ void apply(const Quad& gradient, Fetched& now) const {
    const float unscale = now.settings.template inverse_scale<T>();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      rule.template apply<kMoments>(now.settings.rates, gradient[j] * unscale, now.weight[j], now.first[j],
                                    now.second[j]);
    }
  }
};

}  // namespace nnladder::v4
