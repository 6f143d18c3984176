with_python = false
if get_option('python').disabled() or not package_python.found()
  subdir_done()
endif
python_headers = package_python.dependency(required: for_wheel or get_option('python').enabled())
where = run_command(package_python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: false)
with_python = python_headers.found() and where.returncode() == 0
if not with_python
  assert(not for_wheel and not get_option('python').enabled(), 'The Python package needs nanobind: pip install nanobind')
  subdir_done()
endif

nanobind_flags = []  # as flags, since include_directories refuses a folder in .venv
foreach folder : ['include', 'src', 'ext/robin_map/include']
  nanobind_flags += '-isystem' + where.stdout().strip() / folder
endforeach
nanobind_needs = declare_dependency(compile_args: nanobind_flags, dependencies: python_headers.as_system())
nanobind = declare_dependency(
  link_with: static_library('nanobind', 'binding/nanobind.cc', cpp_args: '-fno-strict-aliasing', dependencies: nanobind_needs,
                            gnu_symbol_visibility: 'hidden', override_options: ['optimization=1']),
  dependencies: nanobind_needs,
)

binding_sources = files('binding/module.cpp', 'binding/records.cpp')
subdir('nnladder')
