// v1.openmp's batch norm in training, over a batch whose rows are shared out among threads. Each direction
// is two calls by every thread, with a barrier between them. Values are [pixel][channel].
#pragma once

#include <vector>

#include "common/model/batch_norm.hpp"
#include "common/model/layout.hpp"
#include "v1_cpu_sequential/parallel/simd.hpp"

namespace nnladder::v1 {

template <class T>
class SharedNorm {
 public:
  SharedNorm(Simd simd, const PackedLayer& layer, int workers)
      : simd_(simd), layer_(layer), shares_(workers, Share(layer.in.pitch)) {}

  void measure(int worker, const T* x, int rows) {
    Share& own = shares_[worker];
    own.pixels = rows * layer_.in.pixels();
    add_up(own, own.sums, [=](std::size_t i, int /*c*/) { return x[i]; });
    const double* sums = own.sums.data();
    add_up(own, own.squares, [=, share = 1.0 / own.pixels](std::size_t i, int c) {
      return (x[i] - sums[c] * share) * (x[i] - sums[c] * share);
    });
  }

  void forward(int worker, const T* parameters, const T* x, T* y) {
    Share& own = shares_[worker];
    for (int c = 0; c < layer_.in.pitch; ++c) {
      const double mean = mean_of(&Share::sums, c);
      double squares = 0;
      for (const Share& other : shares_) {
        if (other.pixels > 0)
          squares += other.squares[c] + other.pixels * std::pow(other.sums[c] / other.pixels - mean, 2);
      }
      own.means[c] = static_cast<T>(mean);
      own.variances[c] = static_cast<T>(squares / count());
      own.inverses[c] = inverse_deviation(own.variances[c]);
    }
    const NormParameters<const T> norm(parameters + layer_.weights, layer_.in.pitch);
    for_each(own, [=, standardized = standardizer(own, x)](std::size_t i, int c) {
      y[i] = norm.weights[c] * standardized(i, c) + norm.biases[c];
    });
  }

  void add_gradients(int worker, const T* x, const T* dy) {
    Share& own = shares_[worker];
    add_up(own, own.bias_gradients, [=](std::size_t i, int /*c*/) { return dy[i]; });
    add_up(own, own.weight_gradients, [=, standardized = standardizer(own, x)](std::size_t i, int c) {
      return dy[i] * standardized(i, c);
    });
  }

  void backward(int worker, const T* parameters, const T* x, const T* dy, T* dx) {
    Share& own = shares_[worker];
    for (int c = 0; c < layer_.in.pitch; ++c) {
      own.mean_dw[c] = static_cast<T>(mean_of(&Share::weight_gradients, c));
      own.mean_db[c] = static_cast<T>(mean_of(&Share::bias_gradients, c));
    }
    const T* weights = parameters + layer_.weights;
    for_each(own, [=, standardized = standardizer(own, x), inverses = own.inverses.data(),
                   dw = own.mean_dw.data(), db = own.mean_db.data()](std::size_t i, int c) {
      dx[i] = weights[c] * inverses[c] * (dy[i] - db[c] - standardized(i, c) * dw[c]);
    });
  }

  // By one thread, at the end: writes the gradients of the weights and then of the biases, and moves the
  // running statistics.
  void finish(T* parameters, T* gradients) const {
    const int channels = layer_.in.pitch;
    const NormParameters<T> norm(parameters + layer_.weights, channels);
    for (int c = 0; c < channels; ++c) {
      gradients[c] = static_cast<T>(total_of(&Share::weight_gradients, c));
      gradients[channels + c] = static_cast<T>(total_of(&Share::bias_gradients, c));
      norm.move_toward(c, shares_[0].means[c], shares_[0].variances[c], static_cast<T>(count()));
    }
  }

 private:
  using Sums = std::vector<double>;  // for each channel

  struct alignas(64) Share {
    explicit Share(int channels) : sums(channels), means(channels) {}

    // Over this thread's rows.
    int pixels = 0;
    Sums sums;
    Sums squares = sums;  // of the distances from these rows' own mean
    Sums weight_gradients = sums;
    Sums bias_gradients = sums;

    // Its copy of the whole batch's.
    std::vector<T> means;
    std::vector<T> variances = means;
    std::vector<T> inverses = means;  // of the deviations
    std::vector<T> mean_dw = means;
    std::vector<T> mean_db = means;
  };

  static auto standardizer(const Share& own, const T* x) {
    return [x, means = own.means.data(), inverses = own.inverses.data()](std::size_t i, int c) {
      return (x[i] - means[c]) * inverses[c];
    };
  }

  template <class Visit>
  void for_each(const Share& own, const Visit& visit) const {
    vectorized(simd_,
               [visit, pixels = static_cast<std::size_t>(own.pixels), channels = layer_.in.pitch](auto) {
                 for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
#pragma omp simd
                   for (int c = 0; c < channels; ++c) visit(pixel * channels + c, c);
                 }
               });
  }

  template <class Term>
  void add_up(const Share& own, Sums& sums, const Term& term) const {
    std::ranges::fill(sums, 0);
    for_each(own, [term, to = sums.data()](std::size_t i, int c) { to[c] += term(i, c); });
  }

  double count() const {
    double total = 0;
    for (const Share& share : shares_) total += share.pixels;
    return total;
  }
  double total_of(Sums Share::* sums, int channel) const {
    double total = 0;
    for (const Share& share : shares_) total += (share.*sums)[channel];
    return total;
  }
  double mean_of(Sums Share::* sums, int channel) const { return total_of(sums, channel) / count(); }

  Simd simd_;
  PackedLayer layer_;
  std::vector<Share> shares_;
};

}  // namespace nnladder::v1
