# The GPU stages, compiled unchanged for the CPU. include/ comes first and stands in for CUDA's headers.
emulator_flags = ['-Wno-unknown-pragmas', '-Wno-sign-compare', '-Wno-maybe-uninitialized', '-fno-strict-aliasing']
emulator_flags += cpp.get_supported_arguments('-Wno-dangling-reference')  # g++ 13 mistakes a static for a temporary
sanitizers = ['-fsanitize=address,alignment', '-fno-sanitize-recover=all']
if not cpp.has_multi_link_arguments(sanitizers)
  warning('AddressSanitizer is missing: the emulator tests run without it.')
  sanitizers = []
endif

emulator_sources = files('cublas.cpp', 'hopper.cpp', 'threads.cpp')
foreach folder, sources : gpu_sources
  foreach source : sources
    emulator_sources += configure_file(input: 'source.cpp.in', output: (folder / source).underscorify() + '.cpp',
                                   configuration: {'SOURCE': folder / source})
  endforeach
endforeach

emulator = declare_dependency(compile_args: emulator_flags + sanitizers + ['-DNNL_WITH_CUDA', '-DNNL_EMULATOR'],
                          link_args: sanitizers, include_directories: include_directories('include'), dependencies: v1)
emulator_ladder = static_library('emulator_ladder', emulator_sources, files('../../library/all_stages.cpp'),
                             override_options: ['optimization=1'], dependencies: emulator)
emulator_test = executable('emulator_test', '../ladder/emulated_test.cpp', '../ladder/trial.cpp', link_with: emulator_ladder,
                       objects: ladder_tests, override_options: ['optimization=1'], dependencies: [emulator, testing])
emulator_program = executable('emulator_program', files('../../app/main.cpp'), link_with: emulator_ladder,
                          dependencies: [emulator, command_line])
shards = 11
foreach shard : range(shards)
  test('ladder on the emulator, @0@ of @1@'.format(shard + 1, shards), emulator_test, args: '--gtest_filter=-*/v1*',
       env: {'GTEST_TOTAL_SHARDS': shards.to_string(), 'GTEST_SHARD_INDEX': shard.to_string(),
             'ASAN_OPTIONS': 'detect_stack_use_after_return=0'},
       suite: 'emulator', timeout: 900, priority: 1)
endforeach
