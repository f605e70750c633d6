benchmark_sources = files(
  'burst.cc',
  'compile.cc',
  'files.cc',
  'harness.cc',
  'long_link.cc',
  'main.cc',
  'roles.cc',
  'scale.cc',
  'simulation.cc',
  'speed.cc',
  'streams.cc',
  'stress.cc',
)
executable('benchmarks', benchmark_sources, dependencies: support_dep)
