// What the card has that this code is being compiled for. A kernel keeps its body under the instructions that
// it needs, so that it still compiles for the other cards. The host's pass sees every body.
#pragma once

#ifdef __CUDA_ARCH__
#define NNL_ARCHITECTURE (__CUDA_ARCH__ / 10)
#else
#define NNL_ARCHITECTURE 1000
#endif

// Hopper alone.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || !defined(__CUDA_ARCH__)
#define NNL_HAS_WGMMA 1
#else
#define NNL_HAS_WGMMA 0
#endif

// Clusters of 16 blocks with TMA's multicast: Hopper, and the Blackwell of data centres.
#if NNL_HAS_WGMMA || defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM103_ALL)
#define NNL_HAS_CLUSTERS 1
// Spares each of the cluster's barriers a test of whether there is a cluster.
#define NNL_CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define NNL_HAS_CLUSTERS 0
#define NNL_CLUSTER_OF(blocks)
#endif

#if !NNL_HAS_WGMMA
#pragma nv_diag_suppress declared_but_not_referenced  // the parts of a kernel that is then empty
#endif

// From CUDA 12.8, a fence can cover shared memory alone. A general one also waits for global memory.
#define NNL_SHARED_FENCES (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208)
