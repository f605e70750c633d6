dispatcher_runtime = files(
  'io_loop.cc',
  'io_watch.cc',
  'log.cc',
  'poller.cc',
  'runtime.cc',
  'speed_record.cc',
)
