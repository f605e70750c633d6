internal_capnp = custom_target(input: 'internal.capnp', output: ['internal.capnp.h', 'internal.capnp.c++'], command: capnp_compile)

library_sources += internal_capnp
library_sources += files(
  'ping.cc',
  'questions.cc',
  'verifier.cc',
)
