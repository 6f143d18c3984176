// A convolution, direct in all three directions: its GEMMs find the pixels under a filter through tables of
// offsets. Each worker adds up the weight gradient of its own pictures, while these are in its cache.
#pragma once

#include <optional>

#include "v1_cpu_sequential/parallel/ops/conv_input_gradient.hpp"
#include "v1_cpu_sequential/parallel/ops/gemm_op.hpp"
#include "v1_cpu_sequential/parallel/sparse/pooled_gradients.hpp"

namespace nnladder::v1 {

// The more weights there are, the more pixels must share each trip through them.
inline int pictures_at_once(const PackedLayer& conv) {
  const auto pixels = static_cast<int>(std::clamp<std::size_t>(conv.weight_count() / 512, 256, 1024));
  return std::max(1, pixels / conv.out.pixels());
}

template <class S>
class Conv final : public GemmOp<S> {
 public:
  using T = Real<S>;

  explicit Conv(const Setup<S>& setup)
      : GemmOp<S>(setup),
        pictures_(std::min(pictures_at_once(layer_), ceil_div(setup.rows, this->worker_count()))),
        corners_(in_gemm_order([&](int picture, int row, int column) {
          return x.geometry.offset(picture, row * layer_.stride - layer_.padding,
                                   column * layer_.stride - layer_.padding);
        })),
        taps_(x.geometry.chunks(layer_.kernel, layer_.kernel)),
        tap_widths_(widths_of(layer_.kernel * layer_.kernel, layer_.in.channels)),
        outputs_(y.geometry.pixels(pictures_)),
        argmax_(y.geometry, setup.trains && setup.pools ? y.room : Room()) {
    if (setup.trains) plan_backward();
  }

  void forward(const Part& part) override {
    for_each_piece(part, [&](int pictures, std::ptrdiff_t in, std::ptrdiff_t out) {
      Epilogue<S> epilogue = this->epilogue_into(outputs(y.values.of(part) + out, pictures));
      if (S* argmax = argmax_.of(part)) epilogue.argmax = argmax + out;
      this->workers[part.worker].gemm.multiply(im2col(x.values.of(part) + in, pictures),
                                               this->weights.forward(this->index), epilogue);
    });
  }

  void backward(const Part& part) override {
    this->pass_epilogue(part);
    Share& own = shares_[part.worker];
    if (part.begins_share) std::ranges::fill(own.gradient, 0);
    Gemm<S>& gemm = this->workers[part.worker].gemm;
    const Panels<S> transposed = this->weights.transposed(this->index);
    for_each_piece(part, [&](int pictures, std::ptrdiff_t in, std::ptrdiff_t out) {
      const Matrix<S> inputs = im2col(x.values.of(part) + in, pictures);
      Matrix<S> dy = outputs(y.gradients.of(part) + out, pictures);
      const S* argmax = this->pools ? argmax_.of(part) + out : nullptr;
      S* dx = this->passes_back() ? x.gradients.of(part) + in : nullptr;
      if (own.sparse)
        return own.sparse->run({pictures, inputs.data, dy, argmax, transposed, gradient_of(part.worker), dx});
      if (!own.spread.empty()) dy = spread(dy, argmax, own.spread.data());
      gemm.multiply_transposed(dy, inputs, gradient_of(part.worker), true);
      if (dx != nullptr) input_gradient_->run(gemm, pictures, dy.data, transposed, dx);
    });
  }

  // The workers' gradients are [output][depth], so each square is transposed on its way to the weights.
  void update(int worker, const Step& step, const StepRates<T>& rates) override {
    const Range own =
        share_of(static_cast<std::int64_t>(taps_.size()) * this->panels(), worker, this->worker_count());
    for (int square = own.first; square < own.end; ++square) {
      const int chunk = square / this->panels();
      const int panel = square % this->panels();
      T* sums = gradient_of(0).at(panel * kLanes, chunk);
      this->with_simd([&](auto) {
        for (int other = 1; other < step.shares; ++other)
          add_to(sums, gradient_of(other).at(panel * kLanes, chunk), kSquare);
        transpose(sums, sums);
      });
      this->weights.update_panel(rates, sums, this->index, panel, chunk * kLanes, kLanes);
    }
    this->update_biases(worker, step, rates);
  }

 private:
  using Op<S>::layer_;
  using Op<S>::x;
  using Op<S>::y;

  struct alignas(64) Share {
    Aligned<T> gradient;
    Aligned<S> spread{};  // the gradient before the pool, with the border that the input gradient needs
    std::optional<PooledGradients<S>> sparse{};
  };

  int window() const { return this->pools ? 4 : 1; }

  // offset(picture, y, x) for each pixel that the convolution computes. A pool's window is four in a row.
  template <class Offset>
  Offsets in_gemm_order(const Offset& offset) const {
    const Extent& out = y.geometry.extent;
    const int side = this->pools ? 2 : 1;
    return offsets_of(pictures_ * out.pixels() * window(), [&](int i) {
      const int pixel = i / window();
      return offset(pixel / out.pixels(), pixel / out.width % out.height * side + i % window() / 2,
                    pixel % out.width * side + i % window() % 2);
    });
  }

  void plan_backward() {
    const Simd simd = this->weights.simd();
    const bool is_sparse = this->pools && PooledGradients<S>::pays(layer_, this->passes_back(), simd);
    const Geometry before_pool{layer_.out,
                               this->passes_back() ? ConvInputGradient<S>::border_for(layer_) : 0};
    for (Worker<S>& worker : this->workers) {
      Share& share = shares_.emplace_back(Share{Aligned<T>(layer_.weight_count())});
      if (is_sparse) {
        share.sparse.emplace(simd, layer_, x.geometry, corners_, this->weights.row_of_tap(this->index));
        continue;
      }
      worker.gemm.reserve(static_cast<int>(corners_.size()), this->panels(), static_cast<int>(taps_.size()));
      if (this->pools || this->passes_back()) share.spread.resize(pictures_ * before_pool.step());
    }
    if (is_sparse) return;
    spread_rows_ = in_gemm_order(
        [&](int picture, int row, int column) { return before_pool.offset(picture, row, column); });
    if (this->passes_back()) input_gradient_.emplace(layer_, before_pool, x.geometry, pictures_);
  }

  // Calls visit(pictures, their offset in x, their offset in y).
  template <class Visit>
  void for_each_piece(const Part& part, const Visit& visit) const {
    for (int row = 0; row < part.rows; row += pictures_)
      visit(std::min(pictures_, part.rows - row), row * x.geometry.step(), row * y.geometry.step());
  }

  Matrix<S> im2col(S* first, int pictures) const {
    return {first, std::span(corners_).first(pictures * y.pixels.size() * window()), taps_, tap_widths_};
  }
  Matrix<S> outputs(S* first, int pictures) const {
    return {first, std::span(outputs_).first(pictures * y.pixels.size()), y.channels, y.widths};
  }
  Panels<T> gradient_of(int worker) { return {shares_[worker].gradient.data(), layer_.out.pitch * kLanes}; }

  Matrix<S> spread(const Matrix<S> dy, const S* argmax, S* to) const {
    const Matrix<S> wide{to, std::span(spread_rows_).first(dy.rows.size() * window()), y.channels, y.widths};
    this->with_simd([=](auto) {
      for (int row = 0; row < dy.row_count(); ++row) {
        for (int chunk = 0; chunk < dy.chunk_count(); ++chunk) {
          if (argmax == nullptr) {
            copy_lanes(dy.at(row, chunk), wide.at(row, chunk));
            continue;
          }
          const Lanes<T> gradient = load(dy.at(row, chunk));
          const Lanes<T> taken = load(argmax + (dy.at(row, chunk) - dy.data));
          for (int place = 0; place < 4; ++place) {
            Lanes<T> own;
            each_lane([&](int i) { own[i] = taken[i] == static_cast<T>(place) ? gradient[i] : 0; });
            store(wide.at(4 * row + place, chunk), own);
          }
        }
      }
    });
    return wide;
  }

  int pictures_;     // at once
  Offsets corners_;  // of the filter at each of their pixels
  Offsets taps_;
  Offsets tap_widths_;
  Offsets outputs_;
  Offsets spread_rows_;
  Buffer<S> argmax_;
  std::optional<ConvInputGradient<S>> input_gradient_;
  std::vector<Share> shares_;
};

}  // namespace nnladder::v1
