v4_sources = [
  'backends/bf16_gemm.cu',
  'backends/fp16_gemm.cu',
  'backends/tf32_gemm.cu',
  'backends/turing_gemm.cu',
  'gemm/cublas_gemm.cu',
  'gemm/fp32_gemm.cu',
  'network/conv_stack.cu',
  'network/fusion.cpp',
  'network/inputs.cu',
  'network/lowering.cu',
  'network/muon_op.cu',
  'network/pointwise_ops.cu',
  'persistent/cnn/kernel.cu',
  'persistent/ensemble/kernel.cu',
  'persistent/ensemble/plan.cpp',
  'persistent/mlp_cluster/bf16_kernel.cu',
  'persistent/mlp_cluster/common_kernel.cu',
  'persistent/mlp_cluster/fp16_kernel.cu',
  'persistent/mlp_cluster/plan.cpp',
  'persistent/mlp_grid/kernel.cu',
  'persistent/mlp_grid/plan.cpp',
  'persistent/mlp_grid/program.cpp',
  'persistent/mlp_grid/schedule.cpp',
]
# These are mostly host code, over the same headers and small kernels, so they are compiled together.
v4_host_sources = [
  'conv/resident/plan.cu',
  'engines/ensemble_cohort.cu',
  'engines/ensemble_engine.cu',
  'engines/mixture.cu',
  'engines/onchip_mlp.cu',
  'persistent/cnn/plan.cu',
  'persistent/ensemble/transfer.cu',
  'persistent/mlp_cluster/kernel.cu',
  'stages.cu',
]
gpu_sources += {'v4_fused_streams': v4_sources + v4_host_sources}
beyond_the_emulator = [
  'conv/patch/convolve.cu',
  'conv/patch/weight_gradient.cu',
  'gemm/hopper_gemm.cu',
  'gemm/tensor_map.cpp',
]
if with_cuda
  # Only this toolkit's own cuBLAS will do, and another's header may be on the system's path.
  has_cublas = cuda['include'] == [] and cpp.has_header('cublas_v2.h')
  foreach folder : cuda['include']
    has_cublas = has_cublas or import('fs').exists(folder / 'cublas_v2.h')
  endforeach
  cublas_source = has_cublas ? 'gemm/cublas.cpp' : 'gemm/no_cublas.cpp'
  cublas_folder = '-DNNL_CUDA_LIBRARIES="@0@"'.format(cuda['library'].get(0, '.'))  # if the loader does not know
  v4_host = static_library('v4_host', v4_host_sources, dependencies: common_cuda, override_options: in_groups)
  v4 = declare_dependency(
    link_with: static_library('v4', beyond_the_emulator, cublas_source, v4_sources, dependencies: common_cuda,
                              cpp_args: cublas_folder, link_whole: v4_host),
    dependencies: common_cuda,
  )
  executable('v4_fused_streams', 'main.cpp', dependencies: [command_line, v4])
endif
