google_benchmark = dependency('benchmark', required: get_option('benchmarks'))
if not google_benchmark.found()
  subdir_done()
endif

benchmark('epochs', executable('epochs', 'epochs.cpp', dependencies: [ladder, google_benchmark]), timeout: 0)
