v3_sources = ['stages.cu']
gpu_sources += {'v3_tiled_batched': v3_sources}
if with_cuda
  v3 = declare_dependency(
    link_with: static_library('v3', v3_sources, dependencies: common_cuda),
    dependencies: common_cuda,
  )
  executable('v3_tiled_batched', 'main.cpp', dependencies: [command_line, v3])
endif
