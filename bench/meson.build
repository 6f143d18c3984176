google_benchmark = dependency('benchmark', required: get_option('benchmarks'))
if not google_benchmark.found()
  subdir_done()
endif

workloads = declare_dependency(link_with: static_library('workloads', 'workloads.cpp', dependencies: ladder),
                               dependencies: ladder)
commit = vcs_tag(command: ['git', 'describe', '--always', '--dirty'], fallback: meson.project_version(),
                 input: 'commit.cpp.in', output: 'commit.cpp')
harness_needs = [workloads, google_benchmark]
harness = declare_dependency(
  link_with: static_library('harness', 'harness.cpp', 'kernel_rows.cpp', commit,
                            cpp_args: cuda_define, dependencies: harness_needs),
  dependencies: harness_needs,
)

programs = [executable('learning', 'learning.cpp', override_options: ['optimization=1'], dependencies: workloads)]
foreach source : ['epochs.cpp', 'scaling.cpp'] + (with_cuda ? ['kernels.cpp', 'card.cu', 'choice.cpp', 'convolutions.cu'] : [])
  name = source.split('.')[0]
  programs += executable(name, source, dependencies: harness)
  benchmark(name, programs[-1], timeout: 0)
endforeach
programs += executable('predict', 'predict.cpp', dependencies: [harness, library])
benchmark('predict', programs[-1], timeout: 0)
if with_cuda
  graph_ablations = static_library('graph_ablations', 'ablations/graph.cu', dependencies: workloads)
  programs += executable('ablation', 'ablations/main.cpp', 'ablations/tensor.cu', 'ablations/vectorized.cu',
                         link_with: graph_ablations, dependencies: harness)
  benchmark('ablation', programs[-1], timeout: 0)
  programs += executable('record', 'record.cpp', link_with: graph_ablations, override_options: ['optimization=1'],
                         dependencies: workloads)
  programs += executable('steps', 'steps.cpp', override_options: ['optimization=1'], dependencies: workloads)
  programs += executable('context', 'context.cpp', dependencies: cudart)
endif
alias_target('benchmarks', programs)
