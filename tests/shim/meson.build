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
shim_ladder = static_library('shim_ladder', shim_sources, files('../../app/all_stages.cpp'),
                             override_options: ['optimization=1'], dependencies: shim)
shim_test = executable('shim_test', ladder_test_sources, link_with: shim_ladder, override_options: ['optimization=1'],
                       dependencies: [shim, testing])
shim_program = executable('shim_program', files('../../app/main.cpp'), link_with: shim_ladder,
                          dependencies: [shim, command_line])
foreach version : ['v2', 'v3', 'v4_fused', 'v4_streams', 'v4_tensor', 'v4_graph', 'v4_onchip', 'v4_cublas']
  test('shim ' + version, shim_test, args: '--gtest_filter=*/' + version + '*', suite: 'shim', timeout: 900,
       env: ['ASAN_OPTIONS=detect_stack_use_after_return=0'])
endforeach
