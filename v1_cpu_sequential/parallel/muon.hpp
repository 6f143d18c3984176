// v1.openmp's Muon: the rounds of common/train/muon.hpp on its own GEMMs, with the rows shared out. They are
// never rounded to BF16.
#pragma once

#include "common/train/muon.hpp"
#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

template <class S>
class ParallelMuon {
 public:
  using T = Real<S>;

  ParallelMuon(Weights<S>& weights, const Recipe& recipe, int workers)
      : weights_(weights),
        parts_(muon_parts(weights.layout(), recipe)),
        gemms_(workers, Gemm<T>(weights.simd())) {
    int most_long = 0;
    int most_short = 0;
    for (const MuonPart& part : parts_) {
      if (!part.is_orthogonalized) continue;
      most_long = std::max({most_long, part.rows, part.columns});
      most_short = std::max(most_short, std::min(part.rows, part.columns));
      for (Aligned<T>& x : x_) x.resize(std::max<std::size_t>(x.size(), part.size()));
    }
    gram_.resize(static_cast<std::size_t>(most_short) * most_short + kSquare);  // see Product
    polynomial_.resize(gram_.size());
    rows_ = offsets_of(most_long, [](int i) { return i * kLanes; });
    long_chunks_.resize(most_short / kLanes);
    short_chunks_.resize(most_short / kLanes);
    for (Gemm<T>& gemm : gemms_) gemm.reserve(most_long, most_short / kLanes, most_short / kLanes);
  }

  // Once every op's update has left its gradients.
  void step(const StepRates<T>& rates) {
    for (const MuonPart& part : parts_) {
      muon_step(part, weights_.rule(), rates, weights_.gradients(), weights_.master(0), weights_.velocities(),
                [&](std::span<T> values) { orthogonalize(part, values.data()); });
    }
    const auto workers = static_cast<int>(gemms_.size());
    in_parallel(workers, [&](int worker) { weights_.pack_all(worker, workers); });
  }

 private:
  // All matrices are in panels, and x is tall, so here a round is x = x * (kLinear + polynomial).
  void orthogonalize(const MuonPart& part, T* values) {
    const int n = std::max(part.rows, part.columns);
    const int m = std::min(part.rows, part.columns);
    for (int chunk = 0; chunk < m / kLanes; ++chunk) {
      long_chunks_[chunk] = std::ptrdiff_t{chunk} * n * kLanes;
      short_chunks_[chunk] = std::ptrdiff_t{chunk} * m * kLanes;
    }
    const bool is_tall = part.columns == n;  // the weights are [depth][outputs]
    copy(values, x_[0].data(), part.columns, part.rows, !is_tall);
    for (int round = 0; round < NewtonSchulz::kRounds; ++round) {
      take_round(n, m);
      std::swap(x_[0], x_[1]);
    }
    copy(x_[0].data(), values, n, m, !is_tall);
  }

  void take_round(int n, int m) {
    const int chunks = m / kLanes;
    const Matrix<T> x{x_[0].data(), std::span(rows_).first(n), std::span(long_chunks_).first(chunks)};
    const Matrix<T> gram{gram_.data(), std::span(rows_).first(m), std::span(short_chunks_).first(chunks)};
    const Panels<T> gram_panels{gram_.data(), std::ptrdiff_t{m} * kLanes};
    const Panels<T> polynomial{polynomial_.data(), gram_panels.step};
    share_out(chunks, [&](Gemm<T>& gemm, Range own) {
      gemm.multiply_transposed(x.with_chunks(own.first, own.size()), x,
                               gram_panels.from(own.first * kLanes, 0), false);
    });
    share_out(m, [&](Gemm<T>& gemm, Range own) {
      gemm.multiply(
          {gram.with_rows(own.first, own.size()), gram_panels, polynomial.from(own.first, 0), chunks, false});
      for (int row = own.first; row < own.end; ++row) {
        for (int chunk = 0; chunk < chunks; ++chunk) {
          each_lane([to = polynomial.at(row, chunk), from = gram.at(row, chunk)](int i) {
            to[i] = NewtonSchulz::kCubic * from[i] + NewtonSchulz::kQuintic * to[i];
          });
        }
        polynomial.at(row, row / kLanes)[row % kLanes] += NewtonSchulz::kLinear;
      }
    });
    share_out(n, [&](Gemm<T>& gemm, Range own) {
      const Matrix<T> next{x_[1].data(), x.rows, x.chunks};
      gemm.multiply(x.with_rows(own.first, own.size()), polynomial, {next.with_rows(own.first, own.size())});
    });
  }

  template <class Work>
  void share_out(int count, const Work& work) {
    const int workers = std::min(count, static_cast<int>(gemms_.size()));
    in_parallel(workers, [&](int worker) {
      [[maybe_unused]] const FlushSubnormals flush;
      work(gemms_[worker], share_of(count, worker, workers));
    });
  }

  static void copy(const T* from, T* to, std::ptrdiff_t rows, std::ptrdiff_t columns, bool transposes) {
    if (!transposes) return void(std::copy_n(from, rows * columns, to));
    for (std::ptrdiff_t row = 0; row < rows; row += kLanes) {
      for (std::ptrdiff_t column = 0; column < columns; column += kLanes)
        transpose(from + column * rows + row * kLanes, to + row * columns + column * kLanes);
    }
  }

  Weights<S>& weights_;
  std::vector<MuonPart> parts_;
  std::vector<Gemm<T>> gemms_;  // by worker
  Aligned<T> x_[2];
  Aligned<T> gram_;
  Aligned<T> polynomial_;
  Offsets rows_;
  Offsets long_chunks_;  // of x, as it now is
  Offsets short_chunks_;
};

}  // namespace nnladder::v1
