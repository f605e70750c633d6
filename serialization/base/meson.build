library_sources += files(
  'block_pool.cc',
  'freed_memory.cc',
  'log.cc',
  'mutex.cc',
  'names.cc',
  'peer.cc',
  'poller.cc',
  'refusals.cc',
  'rpc_address.cc',
  'rpc_error.cc',
  'runtime.cc',
  'text.cc',
)
