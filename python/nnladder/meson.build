package_files = files('__init__.py', '__main__.py', '_core.pyi', '_estimators.py', '_files.py', '_frames.py',
                      '_inputs.py', '_listener.py', '_other_formats.py', '_settings.py', '_sweep.py', '_targets.py',
                      '_torch.py', '_trained.py', 'py.typed')

# The library is linked in with its symbols hidden, so that its CUDA runtime never meets PyTorch's.
extension = package_python.extension_module(
  '_core', binding_sources, cpp_args: '-DNNL_VERSION="@0@"'.format(meson.project_version()),
  objects: libnnladder.extract_all_objects(recursive: false), include_directories: headers,
  dependencies: [python_headers, nanobind, ladder], link_args: '-Wl,--exclude-libs,ALL', gnu_symbol_visibility: 'hidden',
  override_options: in_groups + ['optimization=1'], install: for_wheel, install_dir: package_dir, install_tag: 'wheel',
)

if for_wheel
  install_data(package_files, install_dir: package_dir, install_tag: 'wheel')
else
  # With these links, the tests import the package from the build folder.
  here = meson.current_build_dir()
  run_command('mkdir', '-p', here / 'bin', here / 'share/nnladder', check: true)
  run_command('ln', '-sft', here, package_files, check: true)
  run_command('ln', '-sft', here / 'bin', nnladder.full_path(), check: true)
  run_command('ln', '-sft', here / 'share/nnladder', meson.project_source_root() / 'data/mnist', check: true)
endif
