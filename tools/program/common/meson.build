program_sources += custom_target(input: 'job.capnp', output: ['job.capnp.h', 'job.capnp.c++'], command: capnp_compile)
program_common = files(
  'settings.cc',
  'user_secret.cc',
)
