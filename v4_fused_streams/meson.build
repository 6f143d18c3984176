v4_sources = [
  'bf16_product.cu',
  'cublas_product.cu',
  'fp32_product.cu',
  'network.cu',
  'stages.cu',
  'tf32_product.cu',
]
gpu_sources += {'v4_fused_streams': v4_sources}
if with_cuda
  v4 = declare_dependency(
    link_with: static_library('v4', v4_sources, 'cublas.cpp', dependencies: common_cuda),
    dependencies: common_cuda,
  )
  executable('v4_fused_streams', 'main.cpp', dependencies: [command_line, v4])
endif
