// Creates a CUDA context and ends: the least that any process takes which uses the GPU.
#include <cuda_runtime_api.h>

int main() { return cudaSetDevice(0) == cudaSuccess && cudaFree(nullptr) == cudaSuccess ? 0 : 1; }
