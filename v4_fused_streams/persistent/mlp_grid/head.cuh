// The last layer, the loss, and the way back through the last layer, for 16 samples and without an exchange
// between them. Several blocks repeat the first two, which are small, and share the third.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/activation.cuh"
#include "v4_fused_streams/persistent/mlp_grid/loss.cuh"
#include "v4_fused_streams/persistent/mlp_grid/multiply.cuh"

namespace nnladder::v4::grid {

// For up to kTiles tiles of outputs.
template <class Cores, int kTiles>
class Head {
  using T = Cores::Value;

 public:
  __device__ Head(const Context& context, const Order& order)
      : context_(context),
        order_(order),
        round_(order.round),
        result_count_(order.result_count),
        dropout_(context, round_) {}

  __device__ __forceinline__ void run() {
    const Product product = order_.product;
    IncomingTile key;  // lane i of the tile has that of sample i
    key.request(context_.now[round_.keys] +
                (RowLoss<Cores, kTiles>::own_row(context_.warp) - cuda::lane_index()));
    IncomingTile biases;
    biases.request(context_.now, product.biases);
    if (result_count_ > 0) request_weights(0);
    RowLoss<Cores, kTiles> loss(context_, round_.first_sample, static_cast<int>(key.await()[0]));

    if (product.partial != kNowhere) {
      Bundle<Cores, 1, 1> logits(product, context_.now);
      logits.sums[0].add_to_each_row(biases.await());
      logits.store(context_.memory, product.partial, round_.split);
    }
    Context::barrier();  // all partial logits are written
    if (result_count_ > 0) outputs_.request(context_.now[result_.companion]);  // they travel during the loss
    loss.add_up_logits(round_.split);
    loss.softmax();
    loss.write_gradients(gradients());
    Context::barrier();  // all rows' gradients are written

    for (int done = 0; done < result_count_;) {
      backward();
      if (++done == result_count_) break;
      request_weights(done);
      outputs_.request(context_.now[result_.companion]);
    }
    if (product.loss_gradient != kNowhere)
      context_.to_this_step().send(product.loss_gradient, transposed(gradient(context_.warp)));
    if (round_.keeps_score) loss.write_score();
    Context::barrier();  // all gradients are read
  }

 private:
  __device__ static Tile* gradients() { return reinterpret_cast<Tile*>(Memory::scratch() + kWarps); }
  __device__ static Tile gradient(int tile) { return gradients()[tile * cuda::kWarp + cuda::lane_index()]; }

  __device__ void request_weights(int result) {
    result_ = order_.results[result];
    weights_.request({context_.now[result_.source]},
                     kTiles == 1 ? 1 : ceil_div(context_.steps.data.outputs, kTile));
  }

  __device__ void backward() {
    Sums sums{};
    weights_.await();
#pragma unroll
    for (int k = 0; k < kTiles; ++k) sums.add_product<Cores>(gradient(k), weights_(0, k));
    context_.to_this_step().send(
        result_.to, passed_back<T>(round_.activation, outputs_.await(), dropout_.applied_to(sums)));
  }

  const Context& context_;
  const Order& order_;
  Round round_;
  int result_count_;
  TileDropout<Cores> dropout_;
  Result result_;
  IncomingTile outputs_;
  Incoming<1, kTiles> weights_;
};

template <class Cores>
__device__ __forceinline__ void run_head(const Context& context, const Order& order) {
  context.steps.data.outputs <= kTile ? Head<Cores, 1>(context, order).run()
                                      : Head<Cores, kMostOutputs / kTile>(context, order).run();
}

}  // namespace nnladder::v4::grid
