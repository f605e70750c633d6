program_sources += custom_target(input: 'bench.capnp', output: ['bench.capnp.h', 'bench.capnp.c++'], command: capnp_compile)
program_bench = files(
  'bench.cc',
)
