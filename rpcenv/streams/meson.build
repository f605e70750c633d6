rpcenv_streams = files(
  'asker_end.cc',
  'handler_end.cc',
  'stream_end.cc',
)
