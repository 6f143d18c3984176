// The ops in which an output depends only on the input at its own place.
#pragma once

#include "common/train/dropout.hpp"
#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

template <class S>
class Pointwise : public Op<S> {
 public:
  using Op<S>::Op;

 protected:
  using T = Real<S>;

  // A part's values in one buffer.
  struct View {
    S* first;
    typename Activations<S>::Places place;

    S* operator()(int row, int pixel, int channel) const { return first + place(row, pixel) + channel; }
  };
  static View values_of(Activations<S>& all, const Part& part) { return {all.values.of(part), all.places()}; }
  static View gradients_of(Activations<S>& all, const Part& part) {
    return {all.gradients.of(part), all.places()};
  }

  // to = from, after change(lanes, row, pixel, first channel).
  template <class Change>
  void transform(const Part& part, View from, View to, const Change& change) const {
    this->for_each_output(part, [=](int row, int pixel, int channel) {
      Lanes<T> values = load(from(row, pixel, channel));
      change(values, row, pixel, channel);
      store(to(row, pixel, channel), values);
    });
  }
  template <class Change>
  void forward_with(const Part& part, const Change& change) const {
    transform(part, values_of(this->x, part), values_of(this->y, part), change);
  }
  template <class Change>
  void backward_with(const Part& part, const Change& change) const {
    transform(part, gradients_of(this->y, part), gradients_of(this->x, part), change);
  }

  void copy_back(const Part& part) const {
    backward_with(part, [](Lanes<T>&, int, int, int) {});
  }
  static auto adding(View more) {
    return [more](Lanes<T>& values, int row, int pixel, int channel) {
      const Lanes<T> other = load(more(row, pixel, channel));
      each_lane([&](int i) { values[i] += other[i]; });
    };
  }
};

// One that no other op has taken in.
template <class S>
class LoneActivation final : public Pointwise<S> {
 public:
  using Pointwise<S>::Pointwise;

  void forward(const Part& part) override {
    this->forward_with(
        part, [f = this->activation, channels = this->layer_.out.channels](
                  auto& values, int, int, int channel) { activate_lanes(f, values, channels - channel); });
  }
  void backward(const Part& part) override {
    this->pass_activation(part, nullptr);
    this->copy_back(part);
  }
};

template <class S, Gate kGate>
class Gating final : public Pointwise<S> {
 public:
  using Pointwise<S>::Pointwise;

  void forward(const Part& part) override {
    this->forward_with(part, [](auto& values, int, int, int) {
      each_lane([&](int i) { values[i] = gated_lane(kGate, values[i]).value; });
    });
  }
  void backward(const Part& part) override {
    this->backward_with(
        part, [x = this->values_of(this->x, part)](auto& gradients, int row, int pixel, int channel) {
          const auto inputs = load(x(row, pixel, channel));
          each_lane([&](int i) { gradients[i] *= gated_lane(kGate, inputs[i]).derivative; });
        });
  }
};

template <class S>
class Dropout final : public Pointwise<S> {
 public:
  explicit Dropout(const Setup<S>& setup)
      : Pointwise<S>(setup),
        mask_(setup.trains ? setup.weights.layout().model().layers[setup.index].dropout : 0, setup.index) {}

  void forward(const Part& part) override { this->forward_with(part, dropping(part)); }
  void backward(const Part& part) override { this->backward_with(part, dropping(part)); }

 private:
  auto dropping(const Part& part) const {
    return [mask = mask_, key = part.step.dropout_key.value_or(0), first = part.first, in = this->layer_.in](
               Lanes<Real<S>>& values, int row, int pixel, int channel) {
      const std::uint32_t pixels = in.pixels();
      const std::uint32_t index = ((first + row) * in.channels + channel) * pixels + pixel;
      each_lane([&](int i) { values[i] *= mask.template factor<Real<S>>(key, index + i * pixels); });
    };
  }

  DropoutMask mask_;
};

// A residual's end adds the values from its start.
template <class S>
class ResidualSum final : public Pointwise<S> {
 public:
  ResidualSum(const Setup<S>& setup, Activations<S>& start) : Pointwise<S>(setup), start_(start) {}

  void forward(const Part& part) override {
    this->forward_with(part, this->adding(this->values_of(start_, part)));
  }
  void backward(const Part& part) override { this->copy_back(part); }

 private:
  Activations<S>& start_;
};

// And its start adds the gradient from its end. Here x is the start's, and y the end's.
template <class S>
class ResidualFork final : public Pointwise<S> {
 public:
  using Pointwise<S>::Pointwise;

  void forward(const Part& /*part*/) override {}
  void backward(const Part& part) override {
    this->backward_with(part, this->adding(this->gradients_of(this->x, part)));
  }
};

}  // namespace nnladder::v1
