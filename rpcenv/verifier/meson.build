internal_capnp = custom_target(input: 'internal.capnp', output: ['internal.capnp.h', 'internal.capnp.c++'], command: capnp_compile)

library_sources += internal_capnp
rpcenv_verifier = files(
  'ping.cc',
  'questions.cc',
  'snapshot.cc',
  'verifier.cc',
  'watch.cc',
)
