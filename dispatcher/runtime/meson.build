dispatcher_runtime = files(
  'io_role.cc',
  'log.cc',
  'poller.cc',
  'promptness.cc',
  'runtime.cc',
)
