// The three products of a dense or convolutional unit, whichever kernels compute them.
#pragma once

#include <memory>
#include <vector>

#include "common/cuda/device.hpp"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

template <class T>
class Products {
 public:
  Products() = default;
  virtual ~Products() = default;
  Products(const Products&) = delete;
  Products& operator=(const Products&) = delete;

  // unit.output from `input`.
  virtual void forward(const Unit<T>& unit, const T* input, int rows, const Lane& lane) const = 0;
  // previous.gradient from unit.gradient.
  virtual void backward(const Unit<T>& unit, const Unit<T>& previous, int rows, const Lane& lane) const = 0;
  // New weights from unit.gradient and `input`.
  virtual void update(const Unit<T>& unit, const T* input, int rows, const StepRates<float>* rates,
                      const Lane& lane) const = 0;
};

// Pairs operands with epilogues. A Backend has multiply(work, product, epilogue, lane).
template <class T, class Backend>
class ProductsOn final : public Products<T> {
 public:
  ProductsOn(const Parameters<T>& parameters, Backend backend)
      : parameters_(parameters), backend_(std::move(backend)) {}

  void forward(const Unit<T>& unit, const T* input, int rows, const Lane& lane) const override {
    const PackedLayer& layer = unit.layer;
    if (layer.kind == LayerKind::kDense) {
      multiply<Pass::kForward>(forward_work("dense_forward", unit, rows), Matrix<T>{input, rows, layer.depth},
                               weights(layer), activation<1>(unit, rows), lane);
    } else {
      const Patches<T> patches(input, layer.in, unit.out, layer, rows, unit.pooled);
      multiply<Pass::kForward>(forward_work("conv_forward", unit, rows), patches, weights(layer),
                               activation<4>(unit, patches.rows), lane);
    }
  }

  void backward(const Unit<T>& unit, const Unit<T>& previous, int rows, const Lane& lane) const override {
    const PackedLayer& layer = unit.layer;
    if (layer.kind == LayerKind::kDense) {
      multiply<Pass::kBackward>(product_work("dense_backward", layer, rows, sizeof(T)), gradient(unit, rows),
                                weights(layer), PassBack<T>(previous, layer.depth), lane);
    } else {
      multiply<Pass::kBackward>(product_work("conv_backward", layer, rows, sizeof(T)),
                                ReversePatches<T>(unit.gradient, layer, rows),
                                FilterByTap<T>(weights(layer).data, layer),
                                PassBack<T>(previous, layer.in.pitch), lane);
    }
  }

  void update(const Unit<T>& unit, const T* input, int rows, const StepRates<float>* rates,
              const Lane& lane) const override {
    const PackedLayer& layer = unit.layer;
    const Update<T> epilogue(parameters_, layer, rates);
    if (layer.kind == LayerKind::kDense) {
      multiply<Pass::kGradient>(update_work("dense_update", layer, rows, epilogue), gradient(unit, rows),
                                Matrix<T>{input, rows, layer.depth}, epilogue, lane);
    } else {
      multiply<Pass::kGradient>(update_work("conv_update", layer, rows, epilogue), gradient(unit, rows),
                                Patches<T>(input, layer.in, layer.out, layer, rows, false), epilogue, lane);
    }
  }

 private:
  template <Pass kPass, class A, class B, class Epilogue>
  void multiply(const Work& work, const A& a, const B& b, const Epilogue& epilogue, const Lane& lane) const {
    backend_.multiply(work, Product<kPass, A, B>{a, b}, epilogue, lane);
  }

  // For the profiler: a pool leaves less to write, and an update has more.
  static Work forward_work(const char* name, const Unit<T>& unit, int rows) {
    PackedLayer pooled = unit.layer;
    pooled.out = unit.out;
    Work work = product_work(name, unit.layer, rows, sizeof(T));
    work.bytes = product_work(name, pooled, rows, sizeof(T)).bytes;
    return work;
  }
  static Work update_work(const char* name, const PackedLayer& layer, int rows, const Update<T>& update) {
    Work work = product_work(name, layer, rows, sizeof(T));
    work.bytes += update.bytes() - sizeof(T) * layer.weight_count();
    return work;
  }

  Matrix<T> weights(const PackedLayer& layer) const {
    return {parameters_.operands + layer.weights, layer.out.pitch, layer.depth};
  }
  static Matrix<T> gradient(const Unit<T>& unit, int rows) {
    return {unit.gradient, rows * unit.layer.out.pixels(), unit.layer.out.pitch};
  }
  template <int kRows>
  Activate<T, kRows> activation(const Unit<T>& unit, int product_rows) const {
    return {parameters_.master.parameters + unit.layer.biases(),
            unit.output,
            unit.winners,
            product_rows,
            unit.out.channels,
            unit.out.pitch,
            unit.activation};
  }

  Parameters<T> parameters_;
  Backend backend_;
};

// What a backend may need to set itself up.
template <class T>
struct ProductSetup {
  const Parameters<T>& parameters;
  const Layout& layout;
  const Job& job;
  const cuda::Device& device;
  cuda::DeviceMemory& memory;
};

template <class T>
using MakeProducts = std::unique_ptr<Products<T>> (*)(const ProductSetup<T>&);

std::unique_ptr<Products<float>> fp32_products(const ProductSetup<float>& setup);
std::unique_ptr<Products<float>> tf32_products(const ProductSetup<float>& setup);
std::unique_ptr<Products<Bf16>> bf16_products(const ProductSetup<Bf16>& setup);
template <class T>
std::unique_ptr<Products<T>> cublas_products(const ProductSetup<T>& setup);

}  // namespace nnladder::v4
