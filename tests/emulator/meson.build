# The GPU stages, compiled unchanged for the CPU. include/ comes first and stands in for CUDA's headers.
shim_flags = ['-Wno-unknown-pragmas', '-Wno-sign-compare', '-Wno-maybe-uninitialized', '-fno-strict-aliasing']
sanitizers = ['-fsanitize=address,alignment', '-fno-sanitize-recover=all']
if not cpp.has_multi_link_arguments(sanitizers)
  warning('AddressSanitizer is missing: the shim tests run without it.')
  sanitizers = []
endif

shim_sources = files('cublas.cpp', 'hopper.cpp', 'threads.cpp')
foreach folder, sources : gpu_sources
  foreach source : sources
    shim_sources += configure_file(input: 'source.cpp.in', output: (folder / source).underscorify() + '.cpp',
                                   configuration: {'SOURCE': folder / source})
  endforeach
endforeach

shim = declare_dependency(compile_args: shim_flags + sanitizers + ['-DNNL_WITH_CUDA', '-DNNL_SHIM'],
                          link_args: sanitizers, include_directories: include_directories('include'), dependencies: v1)
shim_ladder = static_library('shim_ladder', shim_sources, files('../../library/all_stages.cpp'),
                             override_options: ['optimization=1'], dependencies: shim)
shim_test = executable('shim_test', '../ladder/emulated_test.cpp', '../ladder/trial.cpp', link_with: shim_ladder,
                       objects: ladder_tests, override_options: ['optimization=1'], dependencies: [shim, testing])
shim_program = executable('shim_program', files('../../app/main.cpp'), link_with: shim_ladder,
                          dependencies: [shim, command_line])
shards = 11
foreach shard : range(shards)
  test('ladder on the shim, @0@ of @1@'.format(shard + 1, shards), shim_test, args: '--gtest_filter=-*/v1*',
       env: {'GTEST_TOTAL_SHARDS': shards.to_string(), 'GTEST_SHARD_INDEX': shard.to_string(),
             'ASAN_OPTIONS': 'detect_stack_use_after_return=0'},
       suite: 'shim', timeout: 900)
endforeach
