// The last layer, the loss, and the way back through the last layer, for 16 samples and without an exchange
// between them. Several blocks repeat the first two, which are small, and share the third.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/activation.cuh"
#include "v4_fused_streams/persistent/mlp_grid/multiply.cuh"

namespace nnladder::v4::grid {

// For up to kTiles tiles of outputs. For the loss, half a warp owns a sample, and each of its threads one
// output of every tile.
template <class Cores, int kTiles, class T = Cores::Value>
class Head {
  using Row = HeldRow<kTile, kTiles>;

 public:
  __device__ Head(const Context& context, const Order& order)
      : context_(context),
        steps_(context.steps),
        order_(order),
        round_(order.round),
        result_count_(order.result_count),
        row_(2 * context.warp + Row::own()),
        hidden_(context, round_) {}

  __device__ __forceinline__ void run() {
    const Product product = order_.product;
    Incoming<> key;
    key.request([&](int) { return StoredTile::of_thread(context_.now[round_.keys], row_); }, 1);
    Incoming<> biases = context_.now.request(product.biases);
    if (result_count_ > 0) request_weights(0);
    RowLoss<Row> loss = loss_for(static_cast<int>(key.await().tile()(0, 0)));

    if (product.partial != kNowhere) {
      Bundle<Cores, 1, 1> partial(product, context_.now);
      partial.sums[0] += same_bits<Biases>(biases.await().tile());
      partial.store(context_.memory, product.partial, round_.split);
    }
    Context::barrier();  // all partial logits are written
    if (result_count_ > 0) outputs_ = context_.now.request(result_.companion);  // they travel during the loss
    const auto logits = Row::make([&](int tile, int output) { return add_up_logit(tile, output); });
    loss.softmax(logits);
    Row::for_own(steps_.data.outputs, [&](int tile, int output) {
      gradients()[tile].template at<T>({row_, output % kTile}) =
          T(has_row() ? loss.gradient(logits, tile, output) : 0.0F);
    });
    Context::barrier();  // all rows' gradients are written

    for (int done = 0; done < result_count_;) {
      backward();
      if (++done == result_count_) break;
      request_weights(done);
      outputs_ = context_.now.request(result_.companion);
    }
    if (product.loss_gradient != kNowhere)
      context_.to_this_step().send(product.loss_gradient, transposed(gradients()[context_.warp].load()));
    Score* score = steps_.scores + (steps_.first_of(context_.step) + round_.first_sample + row_);
    if (round_.keeps_score) loss.write_score(logits, has_row() ? score : nullptr);
    Context::barrier();  // all gradients are read
  }

 private:
  __device__ static StoredTile* gradients() {
    return reinterpret_cast<StoredTile*>(Memory::scratch() + kWarps);
  }
  __device__ bool has_row() const { return round_.first_sample + row_ < steps_.rows_of(context_.step); }

  __device__ RowLoss<Row> loss_for(int key) const {
    return {steps_.criterion.loss,
            steps_.data.outputs,
            Row::make([&](int, int output) { return steps_.data.target_by_key(key, output); }),
            kIsRegularized<Cores>
                ? steps_.weights_of(context_.settings, context_.step, round_.first_sample + row_)
                : TargetWeights<float>(),
            steps_.rows_of(context_.step),
            context_.settings.scale<T>()};
  }

  // Each tile has Round::split partial sums in the scratch memory.
  __device__ float add_up_logit(int tile, int output) const {
    float sums[2] = {};
    unrolled<kWarps>([&](int i) {
      if (kTiles == 1 || (i < kWarps / (tile + 1) && i < round_.split && output < steps_.data.outputs))
        sums[i % 2] += Memory::scratch()[tile * round_.split + i].template at<float>({row_, output % kTile});
    });
    return sums[0] + sums[1];
  }

  __device__ void request_weights(int result) {
    result_ = order_.results[result];
    weights_.request([&](int) { return context_.now[result_.source]; },
                     kTiles == 1 ? 1 : ceil_div(steps_.data.outputs, kTile));
  }

  __device__ void backward() {
    Sums<> sums{};
    weights_.await();
    unrolled<kTiles>([&](int k) { add_product<Cores>(sums, gradients()[k].load(), weights_.tile(0, k)); });
    context_.to_this_step().send(result_.to, hidden_.backward(sums, outputs_.await().tile()));
  }

  const Context& context_;
  const Steps& steps_;
  const Order& order_;
  Round round_;
  int result_count_;
  int row_;  // of the tile, whose loss this thread shares
  Hidden<Cores> hidden_;
  Result result_;
  Incoming<> outputs_;
  Incoming<1, kTiles> weights_;
};

template <class Cores>
__device__ __forceinline__ void run_head(const Context& context, const Order& order) {
  context.steps.data.outputs <= kTile ? Head<Cores, 1>(context, order).run()
                                      : Head<Cores, kMostOutputs / kTile>(context, order).run();
}

}  // namespace nnladder::v4::grid
