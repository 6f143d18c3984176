// One round of a forward, backward or update phase: the warps multiply, add up their parts, and finish the
// tiles.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/activation.cuh"
#include "v4_fused_streams/persistent/mlp_grid/multiply.cuh"
#include "v4_fused_streams/persistent/mlp_grid/owned.cuh"

namespace nnladder::v4::grid {

template <class Cores>
__device__ __forceinline__ void multiply(const Context& context, const Round& round, const Product& product) {
  if (product.partial == kNowhere) return;
  if (round.bundle_tiles == 1)
    return Bundle<Cores, 1, 1>(product, context.now).store(context.memory, product.partial, round.split);
  if (round.bundle_tiles == 2)
    return Bundle<Cores, 2, 1>(product, context.now).store(context.memory, product.partial, round.split);
  Bundle<Cores, 2, 2>(product, context.now).store(context.memory, product.partial, round.split);
}

template <class Cores, class T = Cores::Value>
__device__ __forceinline__ void finish(const Context& context, const Round& round, const Result& result,
                                       Incoming<>& companion, const Hidden<Cores>& hidden) {
  Sums<> sums = add_partials(context.memory, result.partial, round.split);
  if (round.kind == Kind::kUpdate) {
    OwnedTile<T>(result, context.memory).update(context, sums);
  } else if (round.kind == Kind::kForward) {
    sums += same_bits<Biases>(companion.await().tile());
    hidden.forward(sums, result, context.to_this_step());
  } else {
    context.to_this_step().send(result.to, hidden.backward(sums, companion.await().tile()));
  }
}

// Whatever can be read before the operands have arrived is read first.
template <class Cores>
__device__ __forceinline__ void run_round(const Context& context, const Order& order) {
  const Round round = order.round;
  const Product product = order.product;
  const int result_count = order.result_count;
  Result result = order.results[0];
  Incoming<> companion = context.now.request(result.companion);
  Hidden<Cores> hidden(context, round);
  if (result_count > 0) hidden.prepare(round.kind, result);

  multiply<Cores>(context, round, product);
  Context::barrier();  // all partial sums are written
  for (int done = 0; done < result_count;) {
    finish(context, round, result, companion, hidden);
    if (++done == result_count) break;
    result = order.results[done];
    companion = context.now.request(result.companion);
    hidden.prepare(round.kind, result);
  }
  Context::barrier();  // all partial sums are read
}

}  // namespace nnladder::v4::grid
