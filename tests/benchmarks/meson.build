benchmark_sources = files('compile.cc', 'files.cc', 'harness.cc', 'main.cc', 'scale.cc', 'speed.cc', 'stress.cc')
executable('benchmarks', benchmark_sources, dependencies: support_dep)
