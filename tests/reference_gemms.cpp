#include "tests/reference_gemms.hpp"

#include <numeric>

#include "v1_cpu_sequential/parallel/kernels/gemm.hpp"
#include "v1_cpu_sequential/sequential/layers.hpp"

namespace nnladder::test {
namespace {

using v1::kLanes;

// Calls take(i, j, the sum over k of a(i, k) * b(k, j)).
template <class A, class B, class Take>
void multiply(int m, int n, int depth, const A& a, const B& b, const Take& take) {
  const int padded = round_up(depth, kLanes);
  const int panels = ceil_div(n, kLanes);
  v1::Aligned<double> left(m * padded);
  v1::Aligned<double> right(panels * padded * kLanes);
  v1::Aligned<double> result(panels * m * kLanes);
  const v1::Panels<double> packed{right.data(), padded * kLanes};
  const v1::Panels<double> sums{result.data(), m * kLanes};
  for (int i = 0; i < m; ++i) {
    for (int k = 0; k < depth; ++k) left[i * padded + k] = a(i, k);
  }
  for (int first = 0; first < n; first += kLanes) {
    for (int k = 0; k < depth; ++k) {
      for (int j = first; j < std::min(n, first + kLanes); ++j)
        packed.at(k, first / kLanes)[j - first] = b(k, j);
    }
  }
  const v1::Offsets rows = v1::offsets_of(m, [&](int i) { return i * padded; });
  const v1::Offsets chunks = v1::offsets_of(padded / kLanes, [](int i) { return i * kLanes; });
  thread_local const v1::Gemm<double> kGemm(v1::best_simd());
  kGemm.multiply({{left.data(), rows, chunks}, packed, sums, panels, false});
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) take(i, j, sums.at(i, j / kLanes)[j % kLanes]);
  }
}

// Some rows of the im2col matrix, and of the output.
struct Piece {
  struct Row {
    std::size_t input;  // where its sample starts
    const int* sources;
    std::size_t output;  // of its first channel
  };
  std::vector<Row> rows;
  int pixels;

  int size() const { return static_cast<int>(rows.size()); }
  std::size_t output(int i, int channel) const { return rows[i].output + channel * pixels; }
  double input(const Values& x, int i, int k) const {
    return rows[i].sources[k] < 0 ? 0 : x[rows[i].input + rows[i].sources[k]];
  }
};

}  // namespace

ReferenceGemms::ReferenceGemms(const Layer& layer, int rows)
    : layer_(layer),
      rows_(rows),
      pixels_(layer.out.height * layer.out.width),
      sources_(pixels_ * layer.fan_in, -1) {
  if (layer.kind == LayerKind::kDense) std::iota(sources_.begin(), sources_.end(), 0);
  for (int pixel = 0; pixel < pixels_ && layer.kind == LayerKind::kConv; ++pixel)
    v1::for_each_term(layer, pixel,
                      [&](int input, int tap) { sources_[pixel * layer.fan_in + tap] = input; });
}

template <class Visit>
void ReferenceGemms::for_each_piece(const Visit& visit) const {
  const int most_rows = std::max(256, layer_.out.channels);  // each piece packs the weights again
  for (std::size_t next = 0, end = static_cast<std::size_t>(rows_) * pixels_; next < end;) {
    Piece piece{{}, pixels_};
    for (; next < end && piece.size() < most_rows; ++next) {
      piece.rows.push_back({next / pixels_ * layer_.in.size(), &sources_[next % pixels_ * layer_.fan_in],
                            next / pixels_ * layer_.out.size() + next % pixels_});
    }
    visit(piece);
  }
}

Values ReferenceGemms::forward(const double* weights, const Values& x) const {
  Values y(static_cast<std::size_t>(rows_) * layer_.out.size());
  for_each_piece([&](const Piece& piece) {
    multiply(
        piece.size(), layer_.out.channels, layer_.fan_in, [&](int i, int k) { return piece.input(x, i, k); },
        [&](int k, int o) { return weights[o * layer_.fan_in + k]; },
        [&](int i, int o, double sum) { y[piece.output(i, o)] = sum; });
  });
  return y;
}

Values ReferenceGemms::input_gradient(const double* weights, const Values& dy) const {
  Values dx(static_cast<std::size_t>(rows_) * layer_.in.size());
  for_each_piece([&](const Piece& piece) {
    multiply(
        piece.size(), layer_.fan_in, layer_.out.channels,
        [&](int i, int o) { return dy[piece.output(i, o)]; },
        [&](int o, int k) { return weights[o * layer_.fan_in + k]; },
        [&](int i, int k, double sum) {
          if (const int source = piece.rows[i].sources[k]; source >= 0)
            dx[piece.rows[i].input + source] += sum;
        });
  });
  return dx;
}

Values ReferenceGemms::weight_gradient(const Values& x, const Values& dy) const {
  Values dw(static_cast<std::size_t>(layer_.out.channels) * layer_.fan_in);
  for_each_piece([&](const Piece& piece) {
    multiply(
        layer_.out.channels, layer_.fan_in, piece.size(),
        [&](int o, int i) { return dy[piece.output(i, o)]; },
        [&](int i, int k) { return piece.input(x, i, k); },
        [&](int o, int k, double sum) { dw[o * layer_.fan_in + k] += sum; });
  });
  return dw;
}

}  // namespace nnladder::test
