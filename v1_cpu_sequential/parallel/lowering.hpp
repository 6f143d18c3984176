// From a model's layers to a list of ops, with the buffers between them.
#pragma once

#include <deque>
#include <memory>
#include <ranges>

#include "v1_cpu_sequential/parallel/ops/batch_norm.hpp"
#include "v1_cpu_sequential/parallel/ops/by_sample.hpp"
#include "v1_cpu_sequential/parallel/ops/conv.hpp"
#include "v1_cpu_sequential/parallel/ops/pool.hpp"
#include "v1_cpu_sequential/parallel/ops/split_dense.hpp"

namespace nnladder::v1 {

template <class S>
class Ops {
 public:
  using T = Real<S>;

  struct Entry {
    std::unique_ptr<Op<S>> op;
    bool takes_pictures;
    int rows;  // that it likes to take at once
    bool goes_back;
  };

  // Without a job, they only predict.
  Ops(Weights<S>& weights, int rows, int workers, const Job* job)
      : weights_(weights),
        model_(weights.layout().model()),
        layers_(weights.layout().layers()),
        job_(job),
        rows_(rows),
        workers_(workers, Worker<S>{Gemm<S>(weights.simd())}),
        logits_({layers_.back().out}, {rows}),
        entering_(layers_.size() + 1) {
    find_pictures();
    const bool is_split = job != nullptr && plan_split(*job);
    entering_[0] = &add_buffers(0, layers_[0].in, is_split);
    if (!is_split) add<Input<S>>(setup(0, *entering_[0], *entering_[0]));
    for (std::size_t l = 0; l < layers_.size();) l = add_layers(l, is_split && l == 0);
    const Setup<S> last = setup(layers_.size() - 1, *entering_.back(), *entering_.back());
    if (layers_.back().kind != LayerKind::kDense) add<Logits<S>>(last, logits_);
    if (job != nullptr) loss_ = add<LossOp<S>>(last, logits_, *job);
  }

  const std::vector<Entry>& entries() const { return entries_; }
  int round() const { return round_; }  // how many rows go all the way forward and back together
  const T* logits(int row) { return logits_.at(row); }
  Score score(const Step& step) const { return loss_->score(step); }

 private:
  // The layers before the first dense one take a few pictures at a time, which stay in the cache.
  void find_pictures() {
    const auto is_flat = [](const PackedLayer& layer) {
      return layer.kind == LayerKind::kDense || (layer.in.pixels() == 1 && layer.kind != LayerKind::kConv);
    };
    first_flat_ = std::ranges::find_if(layers_, is_flat) - layers_.begin();
    for (std::size_t l = layers_.size(); l-- > first_flat_;) {
      if (model_.layers[l].skip >= 0) first_flat_ = std::min<std::size_t>(first_flat_, model_.layers[l].skip);
    }
    for (std::size_t l = 0; l < first_flat_; ++l) most_pictures_ = std::max(most_pictures_, rows_for(l));

    // A round reads all the dense layers' weights, so it has enough pictures to outweigh those.
    constexpr int kFewestInRound = 16;
    double values = 0;
    double weights = 0;
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      values += l < first_flat_ ? layers_[l].in.size() : 0;
      weights += l < first_flat_ ? 0 : layers_[l].weight_count();
    }
    round_ = share();
    if (values > 0 && !model_.has(LayerKind::kBatchNorm))
      round_ = std::min(
          round_, round_up(std::max(most_pictures_, static_cast<int>(4 * weights / values)), kFewestInRound));
  }

  int share() const { return ceil_div(rows_, static_cast<int>(workers_.size())); }
  int rows_for(std::size_t l) const {
    if (l >= first_flat_) return rows_;
    return layers_[l].kind == LayerKind::kConv ? std::min(share(), pictures_at_once(layers_[l])) : 1;
  }

  bool plan_split(const Job& job) {
    constexpr int kFewestInputsEach = 128;  // with fewer, adding up the partial outputs costs too much
    const PackedLayer& layer = layers_.front();
    if (layer.kind != LayerKind::kDense || weights_.layout().has_windows() || model_.layers[0].opens > 0 ||
        job.recipe.augmentation.is_on() || layer.depth <= rows_ ||
        layer.depth < kFewestInputsEach * static_cast<int>(workers_.size()))
      return false;
    if constexpr (!kIsBf16<S>) {
      background_ = find_background<T>(job.samples(), job.data->count);
      if (!SparseGemm<T>::pays(background_->density, layer.out.pitch)) background_.reset();
    }
    return background_ || workers_.size() > 1;
  }

  // For what enters layer l. A dense layer's update needs its values and gradients for the whole batch, and
  // so does batch norm.
  Activations<S>& add_buffers(std::size_t l, const Extent& extent, bool is_unused = false) {
    const bool is_conv = l < layers_.size() && layers_[l].kind == LayerKind::kConv;
    const Geometry geometry{extent, is_conv ? layers_[l].padding : 0};
    const auto workers = static_cast<int>(workers_.size());
    Room values{is_unused ? 0 : rows_};
    Room gradients = values;
    if (l < first_flat_ && (job_ == nullptr || !model_.has(LayerKind::kBatchNorm))) {
      gradients = {most_pictures_, Room::kPart, workers};
      values = job_ == nullptr ? gradients : Room{round_, Room::kRound, workers};
    }
    if (job_ == nullptr || l <= model_.first_trained_layer()) gradients = {};
    return buffers_.emplace_back(Activations<S>{geometry, values, {geometry, values}, {geometry, gradients}});
  }

  Setup<S> setup(std::size_t l, Activations<S>& x, Activations<S>& y) {
    return {weights_, workers_, l, x, y, rows_, job_ != nullptr && !model_.layers[l].whitens};
  }

  template <class Kind, class... More>
  Kind* add(const Setup<S>& own, More&&... more) {
    auto op = std::make_unique<Kind>(own, std::forward<More>(more)...);
    Kind* added = op.get();
    entries_.push_back({std::move(op), own.index < first_flat_, rows_for(own.index),
                        own.index >= model_.first_trained_layer()});
    return added;
  }

  struct Fused {
    std::size_t end;
    bool pools = false;
    Activation activation = Activation::kLinear;
  };

  // An activation joins the GEMM or batch norm before it, and a 2 x 2 max pool the convolution. Every
  // activation is monotonic, so it can wait until after the pool. In prediction, dropout does nothing.
  Fused fuse(std::size_t l) const {
    Fused fused{l + 1, false, layers_[l].activation};
    for (bool has_activation = false; model_.layers[l].has_parameters() && fused.end < layers_.size();
         ++fused.end) {
      const Layer& next = model_.layers[fused.end];
      if (next.opens > 0) break;
      if (next.kind == LayerKind::kDropout && job_ == nullptr) continue;
      if (next.kind == LayerKind::kActivation && !std::exchange(has_activation, true)) {
        fused.activation = next.activation;
      } else if (next.kind != LayerKind::kPool || next.kernel != 2 || layers_[l].kind != LayerKind::kConv ||
                 std::exchange(fused.pools, true)) {
        break;
      }
    }
    return fused;
  }

  // Returns the next layer that is left.
  std::size_t add_layers(std::size_t l, bool is_split) {
    Activations<S>* x = entering_[l];
    const bool passes_back = l > model_.first_trained_layer();
    const std::vector<std::size_t> sums = model_.sums_of_input(l);
    for (const std::size_t sum : sums | std::views::reverse) {
      entering_[sum + 1] = &add_buffers(sum + 1, layers_[sum].out);
      if (passes_back) add<ResidualFork<S>>(setup(l, *x, *entering_[sum + 1]));
    }
    if (x->geometry.extent.pixels() != layers_[l].in.pixels()) {
      Activations<S>& flat = add_buffers(l, layers_[l].in);
      add<Flatten<S>>(setup(l, *std::exchange(x, &flat), flat));
      entries_.back().goes_back = passes_back;
    }
    const Fused fused = fuse(l);
    if (entering_[fused.end] == nullptr)
      entering_[fused.end] = &add_buffers(fused.end, layers_[fused.end - 1].out);
    Setup<S> own = setup(l, *x, *entering_[fused.end]);
    own.pools = fused.pools;
    own.activation = fused.activation;
    add_op(own, is_split);
    return fused.end;
  }

  void add_op(const Setup<S>& own, bool is_split) {
    Buffer<T>* logits = own.index + 1 == layers_.size() ? &logits_ : nullptr;
    switch (layers_[own.index].kind) {
      case LayerKind::kDense:
        is_split ? add<SplitDense<S>>(own, logits, job_->samples(), background_) : add<Dense<S>>(own, logits);
        break;
      case LayerKind::kConv:
        add<Conv<S>>(own);
        break;
      case LayerKind::kPool:
      case LayerKind::kAveragePool:
        add<Pool<S>>(own);
        break;
      case LayerKind::kActivation:
        add<LoneActivation<S>>(own);
        break;
      case LayerKind::kSoftmax:
        add<Softmax<S>>(own);
        break;
      case LayerKind::kGated:
        model_.layers[own.index].gate == Gate::kGelu ? void(add<Gating<S, Gate::kGelu>>(own))
                                                     : void(add<Gating<S, Gate::kSilu>>(own));
        break;
      case LayerKind::kBatchNorm:
        add<BatchNorm<S>>(own);
        break;
      case LayerKind::kDropout:
        add<Dropout<S>>(own);
        break;
      case LayerKind::kResidual:
        add<ResidualSum<S>>(own, *entering_[model_.layers[own.index].skip]);
    }
  }

  Weights<S>& weights_;
  const Model& model_;
  const std::vector<PackedLayer>& layers_;
  const Job* job_;
  int rows_;
  std::size_t first_flat_ = 0;
  int most_pictures_ = 1;
  int round_ = 1;
  std::optional<Background<T>> background_;
  std::vector<Worker<S>> workers_;
  Buffer<T> logits_;
  std::deque<Activations<S>> buffers_;
  std::vector<Activations<S>*> entering_;  // each layer that starts an op
  std::vector<Entry> entries_;
  LossOp<S>* loss_ = nullptr;
};

}  // namespace nnladder::v1
