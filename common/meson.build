common_sources = files(
  'data/classes.cpp',
  'data/dataset.cpp',
  'data/schema.cpp',
  'file.cpp',
  'formats/array.cpp',
  'formats/cifar.cpp',
  'formats/csv.cpp',
  'formats/encoding.cpp',
  'formats/fit_picture.cpp',
  'formats/idx.cpp',
  'formats/load.cpp',
  'formats/npy.cpp',
  'formats/npz.cpp',
  'formats/picture.cpp',
  'formats/picture_folders.cpp',
  'formats/safetensors.cpp',
  'formats/table.cpp',
  'formats/weights_file.cpp',
  'message.cpp',
  'model/layout.cpp',
  'model/model.cpp',
  'model/state.cpp',
  'parallel.cpp',
  'text.cpp',
  'train/predictor.cpp',
  'train/profiler.cpp',
  'train/recipe.cpp',
  'train/scoring.cpp',
  'train/stage.cpp',
  'validation/compare.cpp',
  'validation/harness.cpp',
  'workflow/checkpoint.cpp',
  'workflow/comparison.cpp',
  'workflow/config.cpp',
  'workflow/inputs.cpp',
  'workflow/loop.cpp',
  'workflow/plan.cpp',
  'workflow/profile.cpp',
  'workflow/scorer.cpp',
  'workflow/sweep.cpp',
  'workflow/timing.cpp',
  'workflow/trained.cpp',
  'workflow/training.cpp',
)
zip = dependency('libzip', required: false)
common_flags = [
  '-DNNL_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  '-DNNL_DATA_DIR="@0@"'.format(get_option('prefix') / data_dir),
] + (zip.found() ? ['-DNNL_WITH_ZIP'] : [])
common_needs = [fmt, json, threads, openmp, zip, dependency('zlib'), dependency('libpng', include_type: 'system'), dependency('libjpeg')]

common_library = static_library('common', common_sources, cpp_args: common_flags, include_directories: root,
                                implicit_include_directories: false, dependencies: common_needs)
common = declare_dependency(link_with: common_library, include_directories: root, dependencies: [fmt, json, threads, openmp])

cuda_sources = [
  'cuda/batch_buffer.cpp',
  'cuda/device.cu',
  'cuda/event_profiler.cpp',
  'cuda/probes.cu',
  'cuda/runtime.cpp',
  'cuda/score_board.cu',
  'cuda/watch.cpp',
]
gpu_sources = {'common': cuda_sources}  # by folder, for tests/emulator to compile for the CPU
if with_cuda
  common_cuda = declare_dependency(
    link_with: [static_library('common_cuda', cuda_sources, include_directories: root,
                               implicit_include_directories: false, dependencies: cudart), common_library],
    include_directories: root,
    dependencies: [cudart, openmp],
  )
endif
