v4_sources = [
  'engines/onchip_mlp_engine.cu',
  'gemm/bf16_gemm.cu',
  'gemm/cublas_gemm.cu',
  'gemm/fp16_gemm.cu',
  'gemm/fp32_gemm.cu',
  'gemm/tf32_gemm.cu',
  'gemm/turing_gemm.cu',
  'network/lowering.cu',
  'onchip/conv/plan.cu',
  'onchip/conv/stack.cu',
  'onchip/mlp/plan.cpp',
  'stages.cu',
]
gpu_sources += {'v4_fused_streams': v4_sources}
beyond_the_emulator = ['gemm/hopper_gemm.cu', 'onchip/mlp/kernel.cu']
if with_cuda
  beyond_the_emulator += cpp.has_header('cublas_v2.h', dependencies: cudart) ? 'gemm/cublas.cpp' : 'gemm/no_cublas.cpp'
  libraries = cuda['library'].get(0, '.')  # where cuBLAS is, if the loader does not know
  v4 = declare_dependency(
    link_with: static_library('v4', v4_sources, beyond_the_emulator, dependencies: common_cuda,
                              cpp_args: '-DNNL_CUDA_LIBRARIES="@0@"'.format(libraries)),
    dependencies: common_cuda,
  )
  executable('v4_fused_streams', 'main.cpp', dependencies: [command_line, v4])
endif
