// Whatever lies between two GEMMs and is no part of an epilogue: batch norm, a 2x2 pool, an activation,
// dropout and a residual's sum, in that order, and any of them left out. They are bound by memory, so all
// share one trip forward. The way back works the forward pass out again from the input.
//
// threadIdx.x and a block's slice choose 16 bytes of channels. threadIdx.y and the block's part choose the
// pixels, a turn at a time. Each kernel starts at the end of the batch where the one before it stopped, which
// is still in L2.
#pragma once

#include "common/train/dropout.hpp"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/layers/batch_norm.cuh"

namespace nnladder::v4 {

// All but the last take no dropout, and their turn is four input pixels. kGated takes GELU or SiLU, and the
// first two take ReLU or no activation.
enum class Form : std::uint8_t { kPlain, kPooled, kGated, kGeneral };

template <class T>
struct Pointwise {
  Extent in;
  Extent out;
  Activation activation;
  Curve curve;
  DropoutMask dropout;
  const NormTerms* terms;  // null without batch norm
  const T* addend;         // null without a residual's sum
  T* output;

  // The gradient by the output is the sum of these two, if a residual starts here. The first kernel to read
  // them leaves that in `total_gradient`.
  const T* output_gradient;
  const T* skipped_gradient;
  T* total_gradient;

  PixelGrid grid;  // of the pixels; with a pool, of its windows, with those that the picture's edge cuts
  int slices;

  T* winners = nullptr;  // with a pool, in training: see Winners
  const T* input = nullptr;
  const StepSettings* settings = nullptr;
  int pixels = 0;  // of the batch's input
  int turns = 0;
};

// A kernel's blocks are all resident at once, so that the batch is taken in order. Going back, a block has an
// SM to itself, so that a short grid leaves whole SMs free: see Beside.
constexpr int kForwardBlocksPerSm = 3;
constexpr int kBackwardThreads = 512;

template <class T, Form kForm>
class PointwiseThread {
 public:
  static constexpr int kWidth = 16 / sizeof(T);
  using Values = Pack<float, kWidth>;

  __device__ explicit PointwiseThread(const Pointwise<T>& task)
      : task_(task),
        channel_(static_cast<int>(blockIdx.x % task.slices * blockDim.x + threadIdx.x) * kWidth) {
    cuda::await_previous_kernel();
    scale_ = terms(&NormTerms::scale, 1);
    shift_ = terms(&NormTerms::shift, 0);
  }

  __device__ void forward() const {
    for_each_turn(true, [&](const Turn& turn) {
      Words x[kInputs];
      Words addend[kOutputs] = {};
      read(task_.input, turn.inputs, x);
      if (task_.addend != nullptr) read(task_.addend, turn.outputs, addend);
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) {
        const Normalized taken = normalized(x, i);
        if (kForm == Form::kPooled && task_.winners != nullptr)
          write(task_.winners, turn.outputs[i], taken.inputs);
        Values y = activated(taken.values, turn.outputs[i]);
        y += values_of(addend[i]);
        write(task_.output, turn.outputs[i], y);
      }
    });
  }

  // The first half of batch norm's way back: to[part][channel].
  __device__ void add_gradients(GradientSums* to) const {
    const Values means = terms(&NormTerms::mean, 0);
    GradientSums sums[kWidth] = {};
    for_each_turn(true, with_gradients([&](int /*input*/, int /*pixel*/, const Values& x, const Values& dy) {
#pragma unroll
                    for (int j = 0; j < kWidth; ++j) sums[j].add(dy[j], x[j] - means[j]);
                  }));

    __shared__ GradientSums shares[kBackwardThreads * kWidth];
    const int own = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
    const int channels = static_cast<int>(blockDim.x) * kWidth;
#pragma unroll
    for (int j = 0; j < kWidth; ++j) shares[own * kWidth + j] = sums[j];
    __syncthreads();  // every thread's sums are written
    const int channel = static_cast<int>(blockIdx.x % task_.slices) * channels + own;
    if (own >= channels || channel >= task_.in.pitch) return;
    GradientSums total{};
    for (int i = own; i < kBackwardThreads * kWidth; i += channels)
      total = {total.dy + shares[i].dy, total.dy_by_distance + shares[i].dy_by_distance};
    to[blockIdx.x / task_.slices * task_.in.pitch + channel] = total;
  }

  // Only the general form can follow a fused layer with an activation of its own.
  __device__ void backward(const PassBack<T>& previous) const {
    const Values slopes = terms(&NormTerms::slope, 0);
    const Values offsets = terms(&NormTerms::offset, 0);
    const bool unpools = kOutputs == kInputs && kForm != Form::kGeneral && previous.argmax != nullptr;
    Argmax argmax[kInputs];
    const auto pass_back = with_gradients([&](int input, int pixel, const Values& x, const Values& dy) {
      Values dx;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) dx[j] = scale_[j] * dy[j] + (slopes[j] * x[j] + offsets[j]);
      if constexpr (kForm == Form::kGeneral) {
#pragma unroll
        for (int j = 0; j < kWidth; j += 4) {
          const Quad quad[1] = {{dx[j], dx[j + 1], dx[j + 2], dx[j + 3]}};
          previous.store(pixel, channel_ + j, previous.fetch(pixel, channel_ + j), quad);
        }
      } else {
        unpools ? unpool(previous, pixel, argmax[input], dx) : write(previous.gradient, pixel, dx);
      }
    });
    for_each_turn(false, [&](const Turn& turn) {
#pragma unroll
      for (int i = 0; i < kInputs && unpools; ++i)
        argmax[i] =
            load<kWidth / 4>(reinterpret_cast<const Word*>(previous.argmax + offset_of(turn.inputs[i])));
      pass_back(turn);
    });
  }

 private:
  using Words = Pack<std::uint32_t, 4>;  // values as they were loaded: see PassBack::Fetched
  static constexpr int kInputs = kForm == Form::kGeneral ? 1 : 4;
  static constexpr int kOutputs = kForm == Form::kPooled ? 1 : kInputs;
  using Argmax = Pack<Word, kWidth / 4>;  // a byte for each value

  // Pixels of the batch; -1 for those that do not exist.
  struct Turn {
    int inputs[kInputs];
    int outputs[kOutputs];
  };

  // What enters the activation.
  struct Normalized {
    Values values;
    Values inputs;
    Pack<int, kWidth> argmax;
  };

  __device__ Values terms(float NormTerms::* term, float without_norm) const {
    Values values;
#pragma unroll
    for (int j = 0; j < kWidth; ++j)
      values[j] = task_.terms != nullptr && channel_ < task_.in.pitch ? task_.terms[channel_ + j].*term
                                                                      : without_norm;
    return values;
  }

  __device__ Turn turn_at(int index) const {
    Turn turn;
    if constexpr (kForm == Form::kPooled) {
      const auto [sample, y, x] = task_.grid.locate(index);
      const auto pixel = [&, first = sample](const Extent& extent, int row, int column) {
        const bool exists = row < extent.height && column < extent.width;
        return exists ? (first * extent.height + row) * extent.width + column : -1;
      };
#pragma unroll
      for (int i = 0; i < kInputs; ++i) turn.inputs[i] = pixel(task_.in, 2 * y + i / 2, 2 * x + i % 2);
      turn.outputs[0] = pixel(task_.out, y, x);
    } else {
#pragma unroll
      for (int i = 0; i < kInputs; ++i)
        turn.inputs[i] = turn.outputs[i] = kInputs * index + i < task_.pixels ? kInputs * index + i : -1;
    }
    return turn;
  }

  template <class Visit>
  __device__ void for_each_turn(bool last_first, const Visit& visit) const {
    if (channel_ >= task_.in.pitch) return;
    const int stride = static_cast<int>(gridDim.x / task_.slices * blockDim.y);
#pragma unroll 1
    for (int i = blockIdx.x / task_.slices * blockDim.y + threadIdx.y; i < task_.turns; i += stride)
      visit(turn_at(last_first ? task_.turns - 1 - i : i));
  }

  __device__ int offset_of(int pixel) const { return max(pixel, 0) * task_.in.pitch + channel_; }

  // The loads are always made, since a branch would make each wait for the one before.
  template <int kCount>
  __device__ void read(const T* matrix, const int (&pixels)[kCount], Words (&words)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      words[i] = load<4>(reinterpret_cast<const std::uint32_t*>(matrix + offset_of(pixels[i])));
  }
  __device__ void write(T* matrix, int pixel, const Values& values) const {
    if (pixel >= 0) store(matrix + (pixel * task_.in.pitch + channel_), values.template as<T>());
  }
  // Each of the window's four pixels gets the values whose argmax it is, and zeros. The masks are made a word
  // at a time.
  __device__ void unpool(const PassBack<T>& previous, int pixel, const Argmax& argmax,
                         const Values& dx) const {
    if (pixel < 0) return;
    const Words words = cuda::same_bits<Words>(dx.template as<T>());
    const auto [sample, y, x] = previous.pooled.locate(pixel);
    const Extent& extent = previous.unpooled;
    T* corner = previous.gradient +
                (((sample * extent.height + 2 * y) * extent.width + 2 * x) * extent.pitch + channel_);
#pragma unroll
    for (int place = 0; place < 4; ++place) {
      Words share;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const Word other = argmax[j * kWidth / 16] ^ place * 0x01010101U;
        const Word is_taken = (~(other | other >> 1U) & 0x01010101U) * 0xffU;
        share[j] = words[j] & __byte_perm(is_taken, 0, kWidth == 4 ? 0x1111U * j : 0x1100U + j % 2 * 0x2222U);
      }
      store(reinterpret_cast<Word*>(corner + (place / 2 * extent.width + place % 2) * extent.pitch), share);
    }
  }
  __device__ static Values values_of(const Words& words) {
    return cuda::same_bits<Pack<T, kWidth>>(words).template as<float>();
  }

  __device__ Normalized normalized(const Words (&x)[kInputs], int output) const {
    Normalized best{};
#pragma unroll
    for (int i = 0; i < kInputs / kOutputs; ++i) {
      const Values values = values_of(x[output + i]);
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        const float value = scale_[j] * values[j] + shift_[j];
        if (i > 0 && !beats(value, best.values[j])) continue;
        best.values[j] = value;
        best.inputs[j] = values[j];
        best.argmax[j] = i;
      }
    }
    return best;
  }

  // Calls use(the curve), unless the activation is another.
  template <class Use>
  __device__ __forceinline__ bool with_curve(const Use& use) const {
    if (kForm == Form::kGeneral && task_.curve.gate == Gate::kNone) return false;
    kForm == Form::kGeneral || kForm == Form::kGated ? task_.curve.with_known_gate(use)
                                                     : use(Curve{Gate::kNone, task_.curve.least});
    return true;
  }

  __device__ Values dropped(Values values, int pixel) const {
    if (!task_.dropout.drops_any()) return values;
    const auto [sample, y, x] = task_.grid.locate(pixel);
    const Extent& extent = task_.out;
    const std::uint32_t first =
        ((sample * extent.channels + channel_) * extent.height + y) * extent.width + x;
#pragma unroll
    for (int j = 0; j < kWidth; ++j)
      values[j] *=
          task_.dropout.template factor<float>(task_.settings->dropout_key, first + j * extent.pixels());
    return values;
  }

  __device__ Values activated(Values values, int pixel) const {
    if (!with_curve([&](const Curve& curve) {
          unrolled<kWidth>([&](int j) { values[j] = curve.value(values[j]); });
        }))
      values = activate_pack(task_.activation, values, channel_, task_.out.channels);
    return kForm == Form::kGeneral ? dropped(values, pixel) : values;
  }

  // From the gradient behind the dropout to that by `values`, which enter the activation.
  __device__ Values passed_back(const Values& values, Values dy, int pixel) const {
    if (!with_curve([&](const Curve& curve) {
          unrolled<kWidth>([&](int j) { dy[j] = pixel < 0 ? 0 : curve.passed_back(values[j], dy[j]); });
        }))
      unrolled<kWidth>(
          [&](int j) { dy[j] *= derivative(task_.activation, activate(task_.activation, values[j])); });
    return kForm == Form::kGeneral ? dropped(dy, pixel) : dy;
  }

  // Makes a turn's visitor, which calls visit(which input, its pixel, its values, the gradient by their
  // normalized values).
  template <class Visit>
  __device__ auto with_gradients(const Visit& visit) const {
    return [this, visit](const Turn& turn) {
      Words x[kInputs];
      Words gradients[kOutputs];
      read(task_.input, turn.inputs, x);
      read(task_.output_gradient, turn.outputs, gradients);
      if (task_.skipped_gradient != nullptr) add_skipped(turn, gradients);
#pragma unroll
      for (int output = 0; output < kOutputs; ++output) {
        const Normalized taken = normalized(x, output);
        const Values dy = passed_back(taken.values, values_of(gradients[output]), turn.outputs[output]);
#pragma unroll
        for (int i = 0; i < kInputs / kOutputs; ++i) {
          Values share;
#pragma unroll
          for (int j = 0; j < kWidth; ++j) share[j] = taken.argmax[j] == i ? dy[j] : 0;
          visit(output + i, turn.inputs[output + i], values_of(x[output + i]), share);
        }
      }
    };
  }

  __device__ void add_skipped(const Turn& turn, Words (&gradients)[kOutputs]) const {
    Words skipped[kOutputs];
    read(task_.skipped_gradient, turn.outputs, skipped);
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      Values total = values_of(gradients[i]);
      total += values_of(skipped[i]);
      write(task_.total_gradient, turn.outputs[i], total);
      gradients[i] = cuda::same_bits<Words>(total.template as<T>());
    }
  }

  const Pointwise<T>& task_;
  int channel_;
  Values scale_;
  Values shift_;
};

template <class T, Form kForm>
__global__ void __launch_bounds__(cuda::kBlock, kForwardBlocksPerSm)
    pointwise_forward_kernel(const __grid_constant__ Pointwise<T> task) {
  PointwiseThread<T, kForm>(task).forward();
}

template <class T, Form kForm>
__global__ void __launch_bounds__(kBackwardThreads, 1)
    pointwise_sums_kernel(const __grid_constant__ Pointwise<T> task, GradientSums* sums) {
  PointwiseThread<T, kForm>(task).add_gradients(sums);
}

template <class T, Form kForm>
__global__ void __launch_bounds__(kBackwardThreads, 1)
    pointwise_backward_kernel(const __grid_constant__ Pointwise<T> task,
                              const __grid_constant__ PassBack<T> previous) {
  PointwiseThread<T, kForm>(task).backward(previous);
}

}  // namespace nnladder::v4
