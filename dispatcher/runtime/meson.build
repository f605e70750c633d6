dispatcher_runtime = files(
  'io_loop.cc',
  'log.cc',
  'poller.cc',
  'runtime.cc',
  'speed_record.cc',
)
