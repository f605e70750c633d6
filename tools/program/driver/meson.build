program_sources += files(
  'driver.cc',
  'local_executors.cc',
  'printer.cc',
  'scheduler.cc',
  'spool.cc',
  'task_file.cc',
)
