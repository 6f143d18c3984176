v4_sources = [
  'bf16_product.cu',
  'cublas_product.cu',
  'fp32_product.cu',
  'network.cu',
  'onchip/conv_plan.cu',
  'onchip/conv_stack.cu',
  'stages.cu',
  'tf32_product.cu',
]
gpu_sources += {'v4_fused_streams': v4_sources}
beyond_the_shim = [
  'cublas.cpp',
  'hopper_product.cu',
  'onchip/mlp_engine.cu',
  'onchip/mlp_kernel.cu',
  'onchip/mlp_plan.cpp',
]
if with_cuda
  v4 = declare_dependency(
    link_with: static_library('v4', v4_sources, beyond_the_shim, dependencies: common_cuda),
    dependencies: common_cuda,
  )
  executable('v4_fused_streams', 'main.cpp', dependencies: [command_line, v4])
endif
