serialization_base = files(
  'block_pool.cc',
  'freed_memory.cc',
  'large_blocks.cc',
  'mutex.cc',
  'names.cc',
  'peer.cc',
  'rpc_address.cc',
  'rpc_error.cc',
  'text.cc',
)
