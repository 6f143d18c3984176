// The three GEMMs of a dense or convolutional fused layer, whichever kernels compute them.
#pragma once

#include <memory>
#include <vector>

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

template <class T>
class Gemms {
 public:
  Gemms() = default;
  virtual ~Gemms() = default;
  Gemms(const Gemms&) = delete;
  Gemms& operator=(const Gemms&) = delete;

  // fused.output from `input`.
  virtual void forward(const FusedLayer<T>& fused, const T* input, int rows,
                       const StreamContext& context) const = 0;
  // previous.gradient from fused.gradient.
  virtual void backward(const FusedLayer<T>& fused, const FusedLayer<T>& previous, int rows,
                        const StreamContext& context) const = 0;
  // New weights from fused.gradient and `input`.
  virtual void update(const FusedLayer<T>& fused, const T* input, int rows, const StepSettings* settings,
                      const StreamContext& context) const = 0;
};

// Pairs operands with epilogues. A Backend has multiply(work, gemm, epilogue, context).
template <class T, class Backend>
class GemmsOn final : public Gemms<T> {
 public:
  GemmsOn(const Parameters<T>& parameters, Backend backend)
      : parameters_(parameters), backend_(std::move(backend)) {}

  void forward(const FusedLayer<T>& fused, const T* input, int rows,
               const StreamContext& context) const override {
    const PackedLayer& layer = fused.layer;
    if (layer.kind == LayerKind::kDense) {
      multiply<Pass::kForward>(forward_work("dense_forward", fused, rows),
                               Matrix<T>{input, rows, layer.depth}, weights(layer),
                               Activate<T, 1>::of(parameters_, fused, rows), context);
    } else {
      const Im2col<T> columns(input, layer.in, fused.out, layer, rows, fused.pooled);
      multiply<Pass::kForward>(forward_work("conv_forward", fused, rows), columns, weights(layer),
                               Activate<T, 4>::of(parameters_, fused, columns.rows), context);
    }
  }

  void backward(const FusedLayer<T>& fused, const FusedLayer<T>& previous, int rows,
                const StreamContext& context) const override {
    const PackedLayer& layer = fused.layer;
    if (layer.kind == LayerKind::kDense) {
      multiply<Pass::kBackward>(gemm_work("dense_backward", layer, rows, sizeof(T)), gradient(fused, rows),
                                weights(layer), PassBack<T>(previous, layer.depth), context);
    } else {
      multiply<Pass::kBackward>(
          gemm_work("conv_backward", layer, rows, sizeof(T)), ReverseIm2col<T>(fused.gradient, layer, rows),
          FilterByTap<T>(weights(layer).data, layer), PassBackToNorm<T>(previous, layer.in.pitch), context);
    }
  }

  void update(const FusedLayer<T>& fused, const T* input, int rows, const StepSettings* settings,
              const StreamContext& context) const override {
    const PackedLayer& layer = fused.layer;
    const Update<T> epilogue(parameters_, layer, settings);
    if (layer.kind == LayerKind::kDense) {
      multiply<Pass::kGradient>(epilogue.work("dense_update", layer, rows), gradient(fused, rows),
                                Matrix<T>{input, rows, layer.depth}, epilogue, context);
    } else {
      Im2col<T> columns(input, layer.in, layer.out, layer, rows, false);
      columns.feeds_pool = fused.pooled;
      multiply<Pass::kGradient>(epilogue.work("conv_update", layer, rows), gradient(fused, rows), columns,
                                epilogue, context);
    }
  }

 private:
  template <Pass kPass, class A, class B, class Epilogue>
  void multiply(const Work& work, const A& a, const B& b, const Epilogue& epilogue,
                const StreamContext& context) const {
    backend_.multiply(work, Gemm<kPass, A, B>{a, b}, epilogue, context);
  }

  // For the profiler: a pool leaves less to write.
  static Work forward_work(const char* name, const FusedLayer<T>& fused, int rows) {
    PackedLayer pooled = fused.layer;
    pooled.out = fused.out;
    Work work = gemm_work(name, fused.layer, rows, sizeof(T));
    work.bytes = gemm_work(name, pooled, rows, sizeof(T)).bytes;
    return work;
  }

  Matrix<T> weights(const PackedLayer& layer) const {
    return {parameters_.operands + layer.weights, layer.out.pitch, layer.depth};
  }
  static Matrix<T> gradient(const FusedLayer<T>& fused, int rows) {
    return {fused.gradient, rows * fused.layer.out.pixels(), fused.layer.out.pitch};
  }

  Parameters<T> parameters_;
  Backend backend_;
};

template <class T, class Backend>
std::unique_ptr<Gemms<T>> gemms_on(const Setup<T>& setup, Backend backend) {
  return std::make_unique<GemmsOn<T, Backend>>(setup.parameters, std::move(backend));
}

template <class T>
using MakeGemms = std::unique_ptr<Gemms<T>> (*)(const Setup<T>&);

std::unique_ptr<Gemms<float>> fp32_gemms(const Setup<float>& setup);
std::unique_ptr<Gemms<float>> tf32_gemms(const Setup<float>& setup);
std::unique_ptr<Gemms<Bf16>> bf16_gemms(const Setup<Bf16>& setup);
std::unique_ptr<Gemms<Fp16>> fp16_gemms(const Setup<Fp16>& setup);
std::unique_ptr<Gemms<Fp16>> turing_gemms(const Setup<Fp16>& setup);
template <class T>
std::unique_ptr<Gemms<T>> cublas_gemms(const Setup<T>& setup);

}  // namespace nnladder::v4
