program_executor = files(
  'executor.cc',
  'guardian.cc',
  'slots.cc',
  'task_runner.cc',
)
