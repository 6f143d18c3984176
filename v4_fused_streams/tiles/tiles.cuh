// The tile layer. A tile is a small matrix that a warp holds in its registers, in the layout that the tensor
// cores want. Which lane has which value is worked out in this folder and nowhere else. So a kernel reads as
// "load the weights' tile, multiply, map the activation, store".
//
// Every function here is __forceinline__. Left to decide, nvcc inlines them too, but first optimizes each
// alone, which takes a quarter longer.
#pragma once

#include "v4_fused_streams/tiles/activation.cuh"  // activated() and passed_back()
#include "v4_fused_streams/tiles/memory.cuh"    // rows of ordinary matrices, and tiles that keep their layout
#include "v4_fused_streams/tiles/multiply.cuh"  // add_product() and transposed()
#include "v4_fused_streams/tiles/registers.cuh"  // Tile and Sums, with map() and for_each(): start here
#include "v4_fused_streams/tiles/rows.cuh"       // how threads share a row for the loss
#include "v4_fused_streams/tiles/shared.cuh"     // operands from shared memory
