v2_sources = ['engine.cu']
gpu_sources += {'v2_naive_gpu': v2_sources}
if with_cuda
  v2 = declare_dependency(
    link_with: static_library('v2', v2_sources, dependencies: common_cuda),
    dependencies: common_cuda,
  )
  executable('v2_naive_gpu', 'main.cpp', dependencies: [command_line, v2])
endif
