// An op is a layer, with those that are fused behind it. Forward and backward, a worker calls it on its own
// rows of the batch. For the update, the workers share out its weights instead.
#pragma once

#include "v1_cpu_sequential/parallel/activations.hpp"
#include "v1_cpu_sequential/parallel/kernels/gemm.hpp"
#include "v1_cpu_sequential/parallel/weights.hpp"

namespace nnladder::v1 {

template <class S>
struct Worker {
  Gemm<S> gemm;
  Aligned<Real<S>> gradient{};  // a piece of a layer's, on its way to the update

  void reserve_gradient(std::size_t count) { gradient.resize(std::max(gradient.size(), count)); }
};

// An op's place in its network.
template <class S>
struct Setup {
  Weights<S>& weights;
  std::vector<Worker<S>>& workers;
  std::size_t index;  // of its first layer
  Activations<S>& x;
  Activations<S>& y;
  int rows;  // of a batch, at most
  bool trains;
  bool pools = false;  // 2 x 2
  Activation activation = Activation::kLinear;
};

template <class S>
class Op : protected Setup<S> {
 public:
  using T = Real<S>;

  explicit Op(const Setup<S>& setup)
      : Setup<S>(setup), layer_(setup.weights.layout().layers()[setup.index]) {}
  virtual ~Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  virtual void forward(const Part& part) = 0;
  virtual void backward(const Part& /*part*/) {}
  virtual void update(int /*worker*/, const Step& /*step*/, const StepRates<T>& /*rates*/) {}

  // Such an op first measures each part, and a barrier follows. It does so in both directions.
  virtual bool needs_whole_batch() const { return false; }
  virtual void measure(const Part& /*part*/) {}
  virtual void measure_gradient(const Part& /*part*/) {}

  // Such an op has work for all workers, and a barrier, before a step's rows are shared out.
  virtual bool prepares() const { return false; }
  virtual void prepare(int /*worker*/, const Step& /*step*/) {}

 protected:
  bool passes_back() const { return this->index > this->weights.layout().model().first_trained_layer(); }
  int worker_count() const { return static_cast<int>(this->workers.size()); }

  template <class Work>
  void with_simd(const Work& work) const {
    vectorized<S>(this->weights.simd(), work);
  }

  // Calls visit(row, pixel, first channel) for each 16 values of the part's output.
  template <class Visit>
  void for_each_output(const Part& part, const Visit& visit) const {
    with_simd([visit, rows = part.rows, out = this->y.geometry.extent](auto) {
      for (int row = 0; row < rows; ++row) {
        for (int pixel = 0; pixel < out.pixels(); ++pixel) {
          for (int channel = 0; channel < out.pitch; channel += kLanes) visit(row, pixel, channel);
        }
      }
    });
  }

  // Turns the gradient by the output into that before the activation, in place. Adds it up in `sums`, by
  // channel, unless that is null.
  void pass_activation(const Part& part, T* sums) const {
    if (this->activation == Activation::kLinear && sums == nullptr) return;
    for_each_output(part, [sums, f = this->activation, place = this->y.places(), y = this->y.values.of(part),
                           dy = this->y.gradients.of(part)](int row, int pixel, int channel) {
      const std::ptrdiff_t at = place(row, pixel) + channel;
      const auto pass = [&](Activation known) {
        const Lanes<T> output = load(y + at);
        Lanes<T> gradient = load(dy + at);
        each_lane([&](int i) { gradient[i] *= derivative(known, output[i]); });
        store(dy + at, gradient);
      };
      if (f == Activation::kRelu) pass(Activation::kRelu);
      if (f == Activation::kTanh) pass(Activation::kTanh);
      if (f == Activation::kSigmoid) pass(Activation::kSigmoid);
      if (sums == nullptr) return;
      const Lanes<T> stored = load(dy + at);
      each_lane([&](int i) { sums[channel + i] += stored[i]; });
    });
  }

  const PackedLayer& layer_;
};

}  // namespace nnladder::v1
