program_driver = files(
  'driver.cc',
  'job_end.cc',
  'job_log.cc',
  'local_executors.cc',
  'printer.cc',
  'progress.cc',
  'scheduler.cc',
  'spool.cc',
  'task_file.cc',
  'task_queue.cc',
)
