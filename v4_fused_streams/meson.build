v4_sources = [
  'engines/onchip_mlp_engine.cu',
  'gemm/bf16_gemm.cu',
  'gemm/cublas_gemm.cu',
  'gemm/fp32_gemm.cu',
  'gemm/tf32_gemm.cu',
  'network/lowering.cu',
  'onchip/conv/plan.cu',
  'onchip/conv/stack.cu',
  'onchip/mlp/plan.cpp',
  'stages.cu',
]
gpu_sources += {'v4_fused_streams': v4_sources}
beyond_the_emulator = ['gemm/cublas.cpp', 'gemm/hopper_gemm.cu', 'onchip/mlp/kernel.cu']
if with_cuda
  v4 = declare_dependency(
    link_with: static_library('v4', v4_sources, beyond_the_emulator, dependencies: common_cuda),
    dependencies: common_cuda,
  )
  executable('v4_fused_streams', 'main.cpp', dependencies: [command_line, v4])
endif
