program_executor = files(
  'executor.cc',
  'guardian.cc',
  'shell.cc',
  'slots.cc',
  'task_runner.cc',
)
