v4_sources = [
  'engines/onchip_mlp.cu',
  'gemm/bf16_gemm.cu',
  'gemm/cublas_gemm.cu',
  'gemm/fp16_gemm.cu',
  'gemm/fp32_gemm.cu',
  'gemm/tf32_gemm.cu',
  'gemm/turing_gemm.cu',
  'network/fusion.cpp',
  'network/lowering.cu',
  'network/pointwise_ops.cu',
  'onchip/cnn/kernel.cu',
  'onchip/cnn/plan.cu',
  'onchip/conv/plan.cu',
  'onchip/conv/stack.cu',
  'onchip/grid/kernel.cu',
  'onchip/grid/plan.cpp',
  'onchip/grid/program.cpp',
  'onchip/grid/schedule.cpp',
  'onchip/mlp/plan.cpp',
  'stages.cu',
]
gpu_sources += {'v4_fused_streams': v4_sources}
beyond_the_emulator = [
  'gemm/hopper_gemm.cu',
  'gemm/patch/convolve.cu',
  'gemm/patch/weight_gradient.cu',
  'gemm/tensor_map.cpp',
  'onchip/mlp/bf16_kernel.cu',
  'onchip/mlp/common_kernel.cu',
  'onchip/mlp/fp16_kernel.cu',
  'onchip/mlp/kernel.cu',
]
if with_cuda
  # Only this toolkit's own cuBLAS will do, and another's header may be on the system's path.
  has_cublas = cuda['include'] == [] and cpp.has_header('cublas_v2.h')
  foreach folder : cuda['include']
    has_cublas = has_cublas or import('fs').exists(folder / 'cublas_v2.h')
  endforeach
  cublas_source = has_cublas ? 'gemm/cublas.cpp' : 'gemm/no_cublas.cpp'
  cublas_folder = '-DNNL_CUDA_LIBRARIES="@0@"'.format(cuda['library'].get(0, '.'))  # if the loader does not know
  v4 = declare_dependency(
    link_with: static_library('v4', beyond_the_emulator, cublas_source, v4_sources, dependencies: common_cuda,
                              cpp_args: cublas_folder),
    dependencies: common_cuda,
  )
  executable('v4_fused_streams', 'main.cpp', dependencies: [command_line, v4])
endif
