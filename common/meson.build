common_library = static_library(
  'common',
  'data/array.cpp',
  'data/cifar.cpp',
  'data/classes.cpp',
  'data/dataset.cpp',
  'data/idx.cpp',
  'data/load.cpp',
  'file.cpp',
  'model/layout.cpp',
  'model/model.cpp',
  'model/safetensors.cpp',
  'model/state.cpp',
  'model/weights_file.cpp',
  'text.cpp',
  'train/loop.cpp',
  'train/recipe.cpp',
  'train/stage.cpp',
  'train/timing.cpp',
  'validation/compare.cpp',
  'validation/harness.cpp',
  cpp_args: '-DNNL_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  include_directories: root,
  implicit_include_directories: false,
  dependencies: [fmt, json, threads, dependency('zlib')],
)
common = declare_dependency(link_with: common_library, include_directories: root, dependencies: [fmt, json, threads])

cuda_sources = ['cuda/batch_buffer.cpp', 'cuda/device.cu', 'cuda/runtime.cpp', 'cuda/score_board.cu']
gpu_sources = {'common': cuda_sources}  # by folder, for tests/shim to compile for the CPU
if with_cuda
  common_cuda = declare_dependency(
    link_with: [static_library('common_cuda', cuda_sources, include_directories: root,
                               implicit_include_directories: false, dependencies: cudart), common_library],
    include_directories: root,
    dependencies: cudart,
  )
endif
