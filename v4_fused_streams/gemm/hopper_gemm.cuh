#pragma once

#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

template <Pass kPass>
using PlainProduct = Product<kPass, Matrix<Bf16>, Matrix<Bf16>>;

// Launches the product on Hopper's wgmma and returns true, if it is large enough to fill the card that way.
template <Pass kPass, class Epilogue>
bool try_hopper_product(const Work& work, const PlainProduct<kPass>& product, const Epilogue& epilogue,
                        int multiprocessors, const Lane& lane);

}  // namespace nnladder::v4
