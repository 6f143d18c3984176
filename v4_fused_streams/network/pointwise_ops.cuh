// The ops of batch norm, GELU, SiLU, dropout and residuals.
#pragma once

#include <memory>

#include "v4_fused_streams/network/fusion.hpp"
#include "v4_fused_streams/network/op.cuh"

namespace nnladder::v4 {

// What a pointwise group has to do with the others.
template <class T>
struct Neighbours {
  const T* addend = nullptr;
  const T* skipped_gradient = nullptr;  // by the sum that adds this group's output
  T* total_gradient = nullptr;          // that, plus the group's own
  bool passes_back = false;             // an op before it has weights
  NormSums<T>* offer = nullptr;         // where it says which sums the op behind it may take
};

template <class T>
std::unique_ptr<Op<T>> pointwise_op(const Setup<T>& setup, const Group& group, const Link<T>& link,
                                    const Neighbours<T>& neighbours);

// Overwrites the fused layer's output: see Group::dropout.
template <class T>
std::unique_ptr<Op<T>> dropout_op(const DropoutMask& mask, const FusedLayer<T>& fused);

// Keeps `folded` the same as the setup's GEMMs, with the batch norms behind them folded in.
template <class T>
std::unique_ptr<Op<T>> fold_op(const Setup<T>& setup, const Parameters<T>& folded);

// Room for the statistics of a matrix with that many pixels in each row of the batch.
template <class T>
MomentParts moment_parts(const Setup<T>& setup, const Extent& extent);

}  // namespace nnladder::v4
