// v1.sequential's Muon: the rounds of common/train/muon.hpp as plain loops.
#pragma once

#include <algorithm>

#include "common/train/muon.hpp"

namespace nnladder::v1 {

template <class T>
class SequentialMuon {
 public:
  SequentialMuon(const Model& model, const Recipe& recipe) : parts_(muon_parts(model, recipe)) {
    for (const MuonPart& part : parts_) {
      const std::size_t side = part.is_orthogonalized ? std::min(part.rows, part.columns) : 0;
      gram_.resize(std::max(gram_.size(), side * side));
      polynomial_.resize(gram_.size());
      column_.resize(std::max(column_.size(), side));
    }
  }

  // It overwrites the gradients.
  void step(const UpdateRule<T>& rule, const StepRates<T>& rates, T* gradients, T* weights, T* velocities) {
    for (const MuonPart& part : parts_) {
      muon_step(part, rule, rates, gradients, weights, velocities, [&](std::span<T> values) {
        for (int round = 0; round < NewtonSchulz::kRounds; ++round) take_round(part, values.data());
      });
    }
  }

 private:
  // A tall matrix is taken as its transpose, which gives the same result with a smaller Gram matrix.
  void take_round(const MuonPart& part, T* values) {
    const int m = std::min(part.rows, part.columns);
    const int n = std::max(part.rows, part.columns);
    const auto x = [&](int i, int j) -> T& {
      return values[part.rows <= part.columns ? i * n + j : j * m + i];
    };
    const auto sum = [](int count, const auto& term) {
      T total = 0;
      for (int k = 0; k < count; ++k) total += term(k);
      return total;
    };
    for (int i = 0; i < m; ++i) {
      for (int j = 0; j < m; ++j) gram_[i * m + j] = sum(n, [&](int k) { return x(i, k) * x(j, k); });
    }
    for (int i = 0; i < m; ++i) {
      for (int j = 0; j < m; ++j) {
        const T square = sum(m, [&](int k) { return gram_[i * m + k] * gram_[j * m + k]; });
        polynomial_[i * m + j] = NewtonSchulz::kCubic * gram_[i * m + j] + NewtonSchulz::kQuintic * square;
      }
    }
    for (int j = 0; j < n; ++j) {
      for (int i = 0; i < m; ++i) column_[i] = x(i, j);
      for (int i = 0; i < m; ++i)
        x(i, j) = NewtonSchulz::kLinear * column_[i] +
                  sum(m, [&](int k) { return polynomial_[i * m + k] * column_[k]; });
    }
  }

  std::vector<MuonPart> parts_;
  std::vector<T> gram_;
  std::vector<T> polynomial_;
  std::vector<T> column_;
};

}  // namespace nnladder::v1
