program_includes = include_directories('.')
program_sources = []
foreach schema : ['bench.capnp', 'imports.capnp', 'job.capnp', 'output.capnp']
  program_sources += custom_target(input: schema, output: [schema + '.h', schema + '.c++'], command: capnp_compile)
endforeach
program_sources += files(
  'bench.cc',
  'call.cc',
  'child.cc',
  'client.cc',
  'console.cc',
  'driver.cc',
  'ending.cc',
  'executor.cc',
  'get.cc',
  'guardian.cc',
  'inspect.cc',
  'json.cc',
  'local_executors.cc',
  'main.cc',
  'printer.cc',
  'scheduler.cc',
  'schema_files.cc',
  'settings.cc',
  'spool.cc',
  'system.cc',
  'task_file.cc',
  'task_runner.cc',
  'text.cc',
  'user_schema.cc',
  'whole_file.cc',
)
