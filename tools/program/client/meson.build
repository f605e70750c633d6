program_sources += custom_target(input: 'imports.capnp', output: ['imports.capnp.h', 'imports.capnp.c++'], command: capnp_compile)
program_sources += custom_target(input: 'output.capnp', output: ['output.capnp.h', 'output.capnp.c++'], command: capnp_compile)
program_client = files(
  'call.cc',
  'client.cc',
  'get.cc',
  'inspect.cc',
  'json.cc',
  'schema_files.cc',
  'stats_text.cc',
  'user_schema.cc',
)
