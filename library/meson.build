headers = include_directories('include')
libnnladder = shared_library('nnladder', 'nnladder.cpp', include_directories: headers, soversion: 0, install: true,
                             link_args: '-Wl,--exclude-libs,ALL', dependencies: [command_line, ladder])
install_headers('include/nnladder/nnladder.hpp', subdir: 'nnladder')
import('pkgconfig').generate(name: 'nnladder', description: 'Trains small neural networks on a CPU or a GPU',
                             libraries: ['-L${libdir}', '-lnnladder', '-Wl,-rpath,${libdir}'])

executable('classify', '../examples/classify.cpp', include_directories: headers, link_with: libnnladder)
