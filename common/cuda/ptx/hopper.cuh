// A kernel that uses Hopper's own instructions keeps its body under NNL_HOPPER, so that it still compiles for
// other cards.
#pragma once

#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || !defined(__CUDA_ARCH__)
#define NNL_HOPPER
// Spares each of the cluster's barriers a test of whether there is a cluster.
#define NNL_CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define NNL_CLUSTER_OF(blocks)
#pragma nv_diag_suppress declared_but_not_referenced  // the parts of a kernel that is then empty
#endif

// From CUDA 12.8, a fence can cover shared memory alone. A general one also waits for global memory.
#define NNL_SHARED_FENCES (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208)
