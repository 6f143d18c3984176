common_sources = files(
  'data/array.cpp',
  'data/cifar.cpp',
  'data/classes.cpp',
  'data/csv.cpp',
  'data/dataset.cpp',
  'data/encoding.cpp',
  'data/fit_picture.cpp',
  'data/idx.cpp',
  'data/load.cpp',
  'data/npy.cpp',
  'data/npz.cpp',
  'data/picture.cpp',
  'data/picture_folders.cpp',
  'data/schema.cpp',
  'data/table.cpp',
  'file.cpp',
  'model/layout.cpp',
  'model/model.cpp',
  'model/safetensors.cpp',
  'model/state.cpp',
  'model/weights_file.cpp',
  'text.cpp',
  'train/checkpoint.cpp',
  'train/loop.cpp',
  'train/profiler.cpp',
  'train/recipe.cpp',
  'train/stage.cpp',
  'train/timing.cpp',
  'validation/compare.cpp',
  'validation/harness.cpp',
)
zip = dependency('libzip', required: false)
common_flags = [
  '-DNNL_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  '-DNNL_DATA_DIR="@0@"'.format(get_option('prefix') / data_dir),
] + (zip.found() ? ['-DNNL_WITH_ZIP'] : [])
common_needs = [fmt, json, threads, zip, dependency('zlib'), dependency('libpng', include_type: 'system'), dependency('libjpeg')]

common_library = static_library('common', common_sources, cpp_args: common_flags, include_directories: root,
                                implicit_include_directories: false, dependencies: common_needs)
common = declare_dependency(link_with: common_library, include_directories: root, dependencies: [fmt, json, threads])

cuda_sources = [
  'cuda/batch_buffer.cpp',
  'cuda/device.cu',
  'cuda/event_profiler.cpp',
  'cuda/probes.cu',
  'cuda/runtime.cpp',
  'cuda/score_board.cu',
  'cuda/watch.cpp',
]
gpu_sources = {'common': cuda_sources}  # by folder, for tests/shim to compile for the CPU
if with_cuda
  common_cuda = declare_dependency(
    link_with: [static_library('common_cuda', cuda_sources, include_directories: root,
                               implicit_include_directories: false, dependencies: cudart), common_library],
    include_directories: root,
    dependencies: cudart,
  )
endif
