project('nnladder', 'cpp', version: '0.1.0', license: 'MIT', meson_version: '>=0.61',
        default_options: ['cpp_std=c++20', 'buildtype=release', 'b_ndebug=if-release', 'warning_level=2'])

cpp = meson.get_compiler('cpp')
root = include_directories('.')
data_dir = get_option('datadir') / 'nnladder'
fmt = dependency('fmt')
json = dependency('nlohmann_json')
openmp = dependency('openmp')
threads = dependency('threads')

with_cuda = add_languages('cuda', required: get_option('cuda'), native: false)
if with_cuda and meson.get_compiler('cuda').version().version_compare('<12')
  assert(not get_option('cuda').enabled(), 'The GPU stages need CUDA 12 or later.')
  warning('The GPU stages need CUDA 12 or later: building v1 alone.')
  with_cuda = false
endif

with_hopper_code = false
if with_cuda
  if meson.version().version_compare('<1.4')
    warning('This Meson does not rebuild .cu files when a header changes: build from clean, or use 1.4 or later.')
  endif
  architectures = get_option('gpu_arch')
  if architectures == ['auto']
    architectures = []
    nvidia_smi = find_program('nvidia-smi', required: false)
    if nvidia_smi.found()
      cards = run_command(nvidia_smi, '--query-gpu=compute_cap', '--format=csv,noheader', check: false)
      foreach card : cards.returncode() == 0 ? cards.stdout().replace('.', '').split() : []
        architectures += card in architectures ? [] : [card]
      endforeach
    endif
  endif
  cuda_flags = ['--std', 'c++20']  # older Mesons lack cuda_std=c++20
  if architectures == []
    architectures = ['75', '80', '90']
    cuda_flags += '-gencode=arch=compute_80,code=compute_80'  # PTX, which later cards compile at start
  endif
  foreach architecture : architectures
    if architecture != '90'
      cuda_flags += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
    elif meson.get_compiler('cuda').version().version_compare('<12.1')
      warning('Hopper\'s own kernels need CUDA 12.1 or later: it will run those of Ada.')
      cuda_flags += '-gencode=arch=compute_89,code=sm_90'
    else
      cuda_flags += '-gencode=arch=compute_90a,code=sm_90a'  # Meson's nvcc_arch_flags rejects this target
      with_hopper_code = true
    endif
  endforeach
  if get_option('werror')
    cuda_flags += '-Werror=all-warnings'  # Meson's own flags cover only a few of nvcc's
  endif
  add_project_arguments(cuda_flags, language: 'cuda')
  cudart = dependency('cuda', modules: ['cudart_static'], include_type: 'system')
endif

subdir('common')
subdir('app')
subdir('v1_cpu_sequential')
subdir('v2_naive_gpu')
subdir('v3_tiled_batched')
subdir('v4_fused_streams')

cuda_define = with_cuda ? ['-DNNL_WITH_CUDA'] : []
versions = with_cuda ? [v1, v2, v3, v4] : [v1]
ladder = declare_dependency(
  link_with: static_library('ladder', 'library/all_stages.cpp', cpp_args: cuda_define, dependencies: versions),
  dependencies: versions,
)
nnladder = executable('nnladder', 'app/main.cpp', dependencies: [command_line, ladder], install: true)
install_subdir('data/mnist', install_dir: data_dir)

subdir('library')
subdir('tests')
subdir('bench')

summary('GPU stages', with_cuda ? 'for compute capability ' + ', '.join(architectures) : 'not built')
