program_driver = files(
  'driver.cc',
  'executor_group.cc',
  'job_end.cc',
  'job_log.cc',
  'printer.cc',
  'progress.cc',
  'scheduler.cc',
  'spool.cc',
  'ssh_login.cc',
  'task_feed.cc',
  'task_file.cc',
  'task_queue.cc',
)
