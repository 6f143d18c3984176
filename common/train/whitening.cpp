#include "common/train/whitening.hpp"

#include <cmath>

namespace nnladder {
namespace {

using Square = std::vector<std::vector<double>>;

struct Spread {
  std::vector<double> means;
  Square covariance;
};

// Of patches from pictures all over the data set. A few thousand pin down so small a matrix.
Spread spread_of_patches(const Layer& layer, const Dataset& data) {
  constexpr int kPictures = 1024;
  constexpr int kPatchesEach = 16;
  constexpr double kShare = 1.0 / (kPictures * kPatchesEach);
  const Samples samples = data.samples();
  const int size = layer.fan_in;
  Spread spread{std::vector<double>(size), Square(size, std::vector<double>(size))};
  std::vector<double> patch(size);
  Random random(0);
  for (std::int64_t look = 0; look < std::int64_t{kPictures} * kPatchesEach; ++look) {
    const auto sample = static_cast<int>(look / kPatchesEach * data.count / kPictures);
    const int top = random.between(0, layer.out.height - 1);
    const int left = random.between(0, layer.out.width - 1);
    for (int channel = 0, i = 0; channel < layer.in.channels; ++channel) {
      for (int y = top; y < top + layer.kernel; ++y) {
        for (int x = left; x < left + layer.kernel; ++x)
          patch[i++] = samples.feature<double>(sample, (channel * layer.in.height + y) * layer.in.width + x);
      }
    }
    for (int i = 0; i < size; ++i) {
      spread.means[i] += kShare * patch[i];
      for (int j = 0; j < size; ++j) spread.covariance[i][j] += kShare * patch[i] * patch[j];
    }
  }
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) spread.covariance[i][j] -= spread.means[i] * spread.means[j];
  }
  return spread;
}

// Jacobi's method, which rotates a symmetric matrix until only its diagonal, the eigenvalues, is left.
// Returns the eigenvectors as rows.
Square diagonalize(Square& matrix) {
  constexpr int kSweeps = 12;  // each doubles the good digits
  const std::size_t size = matrix.size();
  Square vectors(size, std::vector<double>(size));
  for (std::size_t i = 0; i < size; ++i) vectors[i][i] = 1;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (std::size_t p = 0; p < size; ++p) {
      for (std::size_t q = p + 1; q < size; ++q) {
        const double angle = std::atan2(2 * matrix[p][q], matrix[p][p] - matrix[q][q]) / 2;
        const auto rotate = [cos = std::cos(angle), sin = std::sin(angle)](double& a, double& b) {
          const double old_a = a;
          a = cos * old_a + sin * b;
          b = cos * b - sin * old_a;
        };
        for (std::size_t i = 0; i < size; ++i) rotate(matrix[p][i], matrix[q][i]);
        for (std::size_t i = 0; i < size; ++i) rotate(matrix[i][p], matrix[i][q]);
        for (std::size_t i = 0; i < size; ++i) rotate(vectors[p][i], vectors[q][i]);
      }
    }
  }
  return vectors;
}

}  // namespace

void fit_whitening(const Model& model, const Dataset& data, std::vector<double>& parameters) {
  // Of a pixel's variance. It is added to each eigenvalue, so that mere noise is not blown up.
  constexpr double kFloorShare = 5e-4;
  const Layer& layer = model.layers.front();
  if (!layer.whitens) return;
  const int size = layer.fan_in;
  auto [means, covariance] = spread_of_patches(layer, data);
  double variance = 0;
  double mean_square = 0;
  for (int i = 0; i < size; ++i) {
    variance += covariance[i][i] / size;
    mean_square += means[i] * means[i] / size;
  }
  const bool is_blank = variance <= 1e-12 * mean_square;
  const Square vectors = diagonalize(covariance);
  for (int output = 0; output < 2 * size; ++output) {
    const int i = output % size;
    const double scale =
        (output < size ? 1 : -1) / (is_blank ? 1 : std::sqrt(covariance[i][i] + kFloorShare * variance));
    double bias = 0;
    for (int j = 0; j < size; ++j) {
      const double weight = static_cast<float>(scale * vectors[i][j]);
      parameters[layer.weights + output * size + j] = weight;
      bias -= weight * means[j];
    }
    parameters[layer.biases + output] = static_cast<float>(bias);
  }
}

State initial_state(const Job& job, std::uint64_t seed, int threads) {
  State state = initial_state(job.model, job.recipe.initialization, seed, threads);
  fit_whitening(job.model, *job.data, state.parameters);
  return state;
}

}  // namespace nnladder
