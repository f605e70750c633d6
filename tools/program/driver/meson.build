program_driver = files(
  'driver.cc',
  'executor_group.cc',
  'job_end.cc',
  'job_page.cc',
  'printer.cc',
  'progress.cc',
  'scheduler.cc',
  'ssh_login.cc',
  'task_queue.cc',
)
