program_includes = include_directories('.')
program_sources = []
foreach schema : ['bench.capnp', 'job.capnp']
  program_sources += custom_target(input: schema, output: [schema + '.h', schema + '.c++'], command: capnp_compile)
endforeach
program_sources += files(
  'bench.cc',
  'child.cc',
  'console.cc',
  'driver.cc',
  'ending.cc',
  'executor.cc',
  'guardian.cc',
  'local_executors.cc',
  'main.cc',
  'ping.cc',
  'printer.cc',
  'scheduler.cc',
  'settings.cc',
  'spool.cc',
  'system.cc',
  'task_file.cc',
  'task_runner.cc',
)
