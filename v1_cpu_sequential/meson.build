v1 = declare_dependency(
  link_with: static_library(
    'v1',
    'parallel/engine.cpp',
    'parallel/kernels/amx.cpp',
    'parallel/kernels/features.cpp',
    'parallel/kernels/gemm.cpp',
    'parallel/kernels/microkernels.cpp',
    'sequential/sequential.cpp',
    'stages.cpp',
    # Fused multiply-adds, and square roots and comparisons that may vectorize. No sum is reordered.
    # A pair of BF16 values is moved as one float.
    cpp_args: ['-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing',
               '-fno-tree-loop-distribute-patterns'],
    dependencies: [common, openmp],
  ),
  dependencies: [common, openmp],
)

# `compare` checks against v1.sequential in every version's program.
command_line = declare_dependency(dependencies: [command_line, v1])

v1_program = executable('v1_cpu_sequential', 'main.cpp', dependencies: command_line)
