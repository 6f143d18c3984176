// Batch norm, with the activation behind it. In training, each worker measures its own rows. Behind the
// barrier, each then combines all the measurements for itself.
#pragma once

#include "common/model/batch_norm.hpp"
#include "v1_cpu_sequential/parallel/ops/pointwise.hpp"

namespace nnladder::v1 {

template <class S>
class BatchNorm final : public Pointwise<S> {
 public:
  using T = Real<S>;

  explicit BatchNorm(const Setup<S>& setup)
      : Pointwise<S>(setup), shares_(setup.workers.size(), Share(pitch())) {
    for (Worker<S>& worker : setup.workers) worker.reserve_gradient(2 * pitch());
  }

  bool needs_whole_batch() const override { return this->trains; }

  // The sums are of the distances from the worker's first value. So a large mean does not swamp the variance.
  void measure(const Part& part) override {
    Share& own = shares_[part.worker];
    const auto x = this->values_of(this->x, part);
    if (part.begins_share) own.count = 0;
    this->for_each_output(
        part, [x, begins = part.begins_share, shifts = own.shifts.data(), sums = own.sums.data(),
               squares = own.squares.data()](int row, int pixel, int c) {
          const Lanes<T> values = load(x(row, pixel, c));
          if (begins && row == 0 && pixel == 0) {
            each_lane([&](int i) { shifts[c + i] = values[i], sums[c + i] = squares[c + i] = 0; });
          }
          each_lane([&](int i) {
            const double distance = values[i] - shifts[c + i];
            sums[c + i] += distance;
            squares[c + i] += distance * distance;
          });
        });
    own.count += part.rows * this->layer_.in.pixels();
  }

  void forward(const Part& part) override {
    Share& own = shares_[part.worker];
    const NormParameters<T> norm = parameters();
    for (int c = 0; c < pitch() && part.begins_share; ++c) {
      if (this->trains) combine(part.step, own, c);
      own.means[c] = this->trains ? own.means[c] : norm.running_means[c];
      own.inverses[c] = inverse_deviation(this->trains ? own.variances[c] : norm.running_variances[c]);
    }
    this->forward_with(part, [norm, standardized = own.standardizer(), f = this->activation,
                              channels = this->layer_.in.channels](Lanes<T>& values, int, int, int c) {
      each_lane([&](int i) {
        values[i] = norm.weights[c + i] * standardized(values[i], c + i) + norm.biases[c + i];
      });
      activate_lanes(f, values, channels - c);
    });
  }

  void measure_gradient(const Part& part) override {
    Share& own = shares_[part.worker];
    this->pass_activation(part, nullptr);
    if (part.begins_share) std::ranges::fill(own.gradients, 0);
    this->for_each_output(part, [x = this->values_of(this->x, part), dy = this->gradients_of(this->y, part),
                                 standardized = own.standardizer(), dw = own.gradients.data(),
                                 db = own.gradients.data() + pitch()](int row, int pixel, int c) {
      const Lanes<T> values = load(x(row, pixel, c));
      const Lanes<T> gradients = load(dy(row, pixel, c));
      each_lane([&](int i) {
        dw[c + i] += gradients[i] * standardized(values[i], c + i);
        db[c + i] += gradients[i];
      });
    });
  }

  void backward(const Part& part) override {
    if (!this->passes_back()) return;
    Share& own = shares_[part.worker];
    if (part.begins_share) add_gradients(part.step, 1 / count_of(part.step), own.mean_gradients.data());
    this->backward_with(
        part, [x = this->values_of(this->x, part), standardized = own.standardizer(),
               weights = parameters().weights, inverses = own.inverses.data(), dw = own.mean_gradients.data(),
               db = own.mean_gradients.data() + pitch()](Lanes<T>& gradients, int row, int pixel, int c) {
          const Lanes<T> values = load(x(row, pixel, c));
          each_lane([&](int i) {
            gradients[i] = weights[c + i] * inverses[c + i] *
                           (gradients[i] - db[c + i] - standardized(values[i], c + i) * dw[c + i]);
          });
        });
  }

  // It also moves the running statistics.
  void update(int worker, const Step& step, const StepRates<T>& rates) override {
    if (worker != static_cast<int>(this->index) % this->worker_count()) return;
    T* gradients = this->workers[worker].gradient.data();
    add_gradients(step, 1, gradients);
    this->weights.update(rates, gradients, this->layer_.weights, 2 * pitch());
    for (int c = 0; c < this->layer_.in.channels; ++c)
      parameters().move_toward(c, shares_[0].means[c], shares_[0].variances[c],
                               static_cast<T>(count_of(step)));
  }

 private:
  struct alignas(64) Share {
    explicit Share(int channels)
        : shifts(channels), gradients(2 * channels), means(channels), mean_gradients(2 * channels) {}

    // Over this worker's rows, for each channel.
    double count = 0;
    Aligned<double> shifts;
    Aligned<double> sums = shifts;
    Aligned<double> squares = shifts;
    Aligned<double> gradients;  // of the weights, and then of the biases

    // Its copy of the whole batch's.
    Aligned<T> means;
    Aligned<T> variances = means;
    Aligned<T> inverses = means;  // of the deviations
    Aligned<T> mean_gradients;

    auto standardizer() const {
      return
          [mean = means.data(), inverse = inverses.data()](T x, int c) { return (x - mean[c]) * inverse[c]; };
    }
  };

  int pitch() const { return this->layer_.in.pitch; }
  NormParameters<T> parameters() const { return {this->weights.master(this->layer_.weights), pitch()}; }
  double count_of(const Step& step) const { return 1.0 * step.batch.rows * this->layer_.in.pixels(); }
  std::span<const Share> shares_of(const Step& step) const { return std::span(shares_).first(step.shares); }

  void combine(const Step& step, Share& own, int c) const {
    double sum = 0;
    for (const Share& other : shares_of(step)) sum += other.count * other.shifts[c] + other.sums[c];
    const double mean = sum / count_of(step);
    double squares = 0;
    for (const Share& other : shares_of(step)) {
      const double apart = other.shifts[c] - mean;
      squares += other.squares[c] + apart * (2 * other.sums[c] + other.count * apart);
    }
    own.means[c] = static_cast<T>(mean);
    own.variances[c] = static_cast<T>(squares / count_of(step));
  }

  void add_gradients(const Step& step, double factor, T* to) const {
    for (int i = 0; i < 2 * pitch(); ++i) {
      double sum = 0;
      for (const Share& other : shares_of(step)) sum += other.gradients[i];
      to[i] = static_cast<T>(sum * factor);
    }
  }

  std::vector<Share> shares_;
};

}  // namespace nnladder::v1
