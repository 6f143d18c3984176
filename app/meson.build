# Debian's CLI11 package has no pkg-config file in some releases; its header is then on the default path.
cli11 = dependency('CLI11', required: not cpp.has_header('CLI/CLI.hpp'))

command_line = declare_dependency(
  link_with: static_library(
    'command_line',
    'command_line.cpp',
    'compare.cpp',
    'ensemble_report.cpp', 'evaluate.cpp',
    'output.cpp',
    'predict.cpp',
    'profile.cpp',
    'stages.cpp',
    'summary.cpp',
    'sweep.cpp',
    'train.cpp',
    cpp_args: '-DNNL_VERSION="@0@"'.format(meson.project_version()),
    override_options: in_groups + ['optimization=1'],  # nothing here is hot, and CLI11 is slow to optimize
    dependencies: [common, cli11],
  ),
  dependencies: common,
)
