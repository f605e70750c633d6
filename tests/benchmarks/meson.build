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
  'soak.cc',
  'speed.cc',
  'streams.cc',
  'stress.cc',
  'workers.cc',
)
executable('benchmarks', custom_target(input: benchmark_sources, output: 'benchmarks_unit.cc', kwargs: unit), dependencies: support_dep)
