executable('benchmarks', 'files.cc', 'harness.cc', 'main.cc', 'stress.cc', dependencies: support_dep)
