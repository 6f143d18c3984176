#include "v4_fused_streams/network/inputs.cuh"

#include "v4_fused_streams/layers/whiten.cuh"
#include "v4_fused_streams/network/fusion.hpp"

namespace nnladder::v4 {
namespace {

template <class T>
class PlainInputs final : public Inputs<T> {
 public:
  PlainInputs(const Layout& layout, std::size_t rows, cuda::DeviceMemory& memory)
      : gathered_(layout, rows, memory) {}

  void gather(const Samples& on_device, const Batch& batch, cudaStream_t stream) const override {
    gathered_.gather(on_device, batch, stream);
  }
  void load_kernel() const override { gathered_.load_kernel(); }
  const T* values(std::size_t row) const override { return gathered_.inputs(row); }
  const float* targets(std::size_t row) const override { return gathered_.targets(row); }

 private:
  cuda::Gathered<T, kAlignment> gathered_;
};

template <class T>
class WhitenedInputs final : public Inputs<T> {
 public:
  WhitenedInputs(const Weights<T>& weights, const Group& group, std::size_t rows, cuda::DeviceMemory& memory)
      : outputs_(weights.layout().output().channels),
        task_{weights.layout().model().input(),
              weights.layout().model().layers.front().kernel,
              group.out,
              weights.parameters().master.parameters + group.layer.weights,
              group.layer.depth,
              group.activation,
              group.gate,
              Divisor(group.out.pitch / kAlignment),
              memory.zeros<T>(rows * group.out.size()),
              memory.zeros<float>(rows * outputs_)} {}

  void gather(const Samples& on_device, const Batch& batch, cudaStream_t stream) const override {
    const double values = 1.0 * batch.rows * task_.out.size();
    cuda::launch(
        {"whiten", batch.rows * on_device.stored_bytes() + sizeof(T) * values, 2 * values * task_.values()},
        whiten_kernel<T>, {batch.rows * task_.tiles(), Whitening<T>::kThreads, stream, task_.shared_bytes()},
        task_, on_device, batch);
  }
  void load_kernel() const override { cuda::load_now(whiten_kernel<T>); }
  const T* values(std::size_t row) const override { return task_.outputs + row * task_.out.size(); }
  const float* targets(std::size_t row) const override { return task_.targets + row * outputs_; }

 private:
  int outputs_;
  Whitening<T> task_;
};

}  // namespace

template <class T>
std::unique_ptr<const Inputs<T>> Inputs<T>::make(const Weights<T>& weights, std::size_t rows,
                                                 cuda::DeviceMemory& memory) {
  const Layout& layout = weights.layout();
  const Group first = group_layers(layout, false).front();
  if (first.whitens) return std::make_unique<WhitenedInputs<T>>(weights, first, rows, memory);
  return std::make_unique<PlainInputs<T>>(layout, rows, memory);
}

template class Inputs<float>;
template class Inputs<Bf16>;
template class Inputs<Fp16>;

}  // namespace nnladder::v4
