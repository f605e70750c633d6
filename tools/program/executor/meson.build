program_sources += files(
  'executor.cc',
  'guardian.cc',
  'task_runner.cc',
)
