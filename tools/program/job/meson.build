program_job = files(
  'job_log.cc',
  'spool.cc',
  'task_feed.cc',
  'task_file.cc',
)
