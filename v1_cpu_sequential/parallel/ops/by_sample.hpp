// The ops that take a sample's values as one plain vector, without padding.
#pragma once

#include "common/train/weighting.hpp"
#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

template <class S>
class BySample : public Op<S> {
 public:
  explicit BySample(const Setup<S>& setup)
      : Op<S>(setup),
        size_(setup.x.geometry.extent.pixels() * setup.x.geometry.extent.channels),
        scratch_(setup.workers.size(), Aligned<T>(3 * (size_ + kLanes))) {}

 protected:
  using T = Real<S>;

  // One of the worker's three vectors.
  T* vector(const Part& part, int which) { return &scratch_[part.worker][which * (size_ + kLanes)]; }

  // Each copy overshoots into the next pixel's place.
  T* read(const Activations<S>& all, const S* first, int row, T* to) const {
    this->with_simd(
        [&, from = first + row * all.geometry.step(), channels = all.geometry.extent.channels](auto) {
          for (std::size_t pixel = 0; pixel < all.pixels.size(); ++pixel) {
            for (int c = 0; c < channels; c += kLanes)
              store(to + pixel * channels + c, load(from + all.pixels[pixel] + c));
          }
        });
    return to;
  }

  void write(const T* from, const Activations<S>& all, S* first, int row) const {
    this->with_simd(
        [&, to = first + row * all.geometry.step(), channels = all.geometry.extent.channels](auto) {
          for (std::size_t pixel = 0; pixel < all.pixels.size(); ++pixel) {
            for (int c = 0; c < channels; c += kLanes) {
              Lanes<T> values = load(from + pixel * channels + c);
              each_lane([&](int i) { values[i] = c + i < channels ? values[i] : 0; });
              store(to + all.pixels[pixel] + c, values);
            }
          }
        });
  }

  int size_;

 private:
  std::vector<Aligned<T>> scratch_;
};

// Spares a dense layer the padding of each pixel's channels.
template <class S>
class Flatten final : public BySample<S> {
 public:
  using BySample<S>::BySample;

  void forward(const Part& part) override {
    for (int row = 0; row < part.rows; ++row)
      this->write(this->read(x, x.values.of(part), row, this->vector(part, 0)), y, y.values.of(part), row);
  }
  void backward(const Part& part) override {
    for (int row = 0; row < part.rows; ++row)
      this->write(this->read(y, y.gradients.of(part), row, this->vector(part, 0)), x, x.gradients.of(part),
                  row);
  }

 private:
  using Op<S>::x;
  using Op<S>::y;
};

template <class S>
class Softmax final : public BySample<S> {
 public:
  using BySample<S>::BySample;

  void forward(const Part& part) override {
    for (int row = 0; row < part.rows; ++row) {
      softmax(this->read(x, x.values.of(part), row, this->vector(part, 0)), this->vector(part, 1),
              this->size_);
      this->write(this->vector(part, 1), y, y.values.of(part), row);
    }
  }
  void backward(const Part& part) override {
    for (int row = 0; row < part.rows; ++row) {
      softmax_backward(this->read(y, y.values.of(part), row, this->vector(part, 0)),
                       this->read(y, y.gradients.of(part), row, this->vector(part, 1)), this->vector(part, 2),
                       this->size_);
      this->write(this->vector(part, 2), x, x.gradients.of(part), row);
    }
  }

 private:
  using Op<S>::x;
  using Op<S>::y;
};

// Where the last op has not written the logits itself.
template <class S>
class Logits final : public BySample<S> {
 public:
  Logits(const Setup<S>& setup, Buffer<Real<S>>& logits) : BySample<S>(setup), logits_(logits) {}

  void forward(const Part& part) override {
    for (int row = 0; row < part.rows; ++row)
      this->read(this->x, this->x.values.of(part), row, logits_.at(part.first + row));
  }

 private:
  Buffer<Real<S>>& logits_;
};

// It also starts the backward pass, with the gradient by the logits.
template <class S>
class LossOp final : public BySample<S> {
 public:
  using T = Real<S>;

  LossOp(const Setup<S>& setup, Buffer<T>& logits, const Job& job)
      : BySample<S>(setup),
        logits_(logits),
        loss_(job.recipe.loss),
        weighting_(job),
        shares_(setup.workers.size(), {Aligned<float>(this->size_)}) {}

  void forward(const Part& part) override {
    Share& own = shares_[part.worker];
    const Batch& batch = part.step.batch;
    if (part.begins_share) own.score = {}, own.weights = weighting_.of(batch);
    T* gradient = this->vector(part, 0);
    for (int row = 0; row < part.rows; ++row) {
      const int sample = part.step.order[part.first + row];
      const T* logits = logits_.at(part.first + row);
      for (int i = 0; i < this->size_; ++i) own.target[i] = part.step.samples.target(sample, i);
      own.weights.of_sample = weighting_.of_sample(sample);
      own.score += score_sample(loss_, logits, own.target.data(), this->size_, own.weights);
      loss_gradient(loss_, logits, own.target.data(), this->size_, batch.rows, own.weights, gradient);
      this->write(gradient, this->x, this->x.gradients.of(part), row);
    }
  }

  Score score(const Step& step) const {
    Score total;
    for (int i = 0; i < step.shares; ++i) total += shares_[i].score;
    return total;
  }

 private:
  struct alignas(64) Share {
    Aligned<float> target;
    TargetWeights<T> weights{};
    Score score{};
  };

  Buffer<T>& logits_;
  Loss loss_;
  Weighting<T> weighting_;
  std::vector<Share> shares_;
};

}  // namespace nnladder::v1
