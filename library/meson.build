headers = include_directories('include')
library_sources = files('arrays.cpp', 'columns.cpp', 'data.cpp', 'description.cpp', 'examples.cpp', 'failure.cpp',
                        'for_model.cpp', 'network.cpp', 'predictor.cpp', 'settings.cpp', 'sweep.cpp')
libnnladder = shared_library('nnladder', library_sources, include_directories: headers, soversion: 2, install: true,
                             override_options: in_groups, link_args: '-Wl,--exclude-libs,ALL', dependencies: ladder)
install_headers('include/nnladder/nnladder.hpp', subdir: 'nnladder')
import('pkgconfig').generate(name: 'nnladder', description: 'Trains small neural networks on a CPU or a GPU',
                             libraries: ['-L${libdir}', '-lnnladder', '-Wl,-rpath,${libdir}'])

library = declare_dependency(include_directories: headers, link_with: libnnladder)
executable('classify', '../examples/classify.cpp', dependencies: library, build_by_default: not for_wheel)
