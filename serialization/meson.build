subdir('include/rpcenv')

frame_capnp = custom_target(input: 'frame.capnp', output: ['frame.capnp.h', 'frame.capnp.c++'], command: capnp_compile)

library_sources += [rpc_capnp, frame_capnp]
library_sources += files(
  'block_pool.cc',
  'body.cc',
  'body_reader.cc',
  'failure.cc',
  'frame_decoder.cc',
  'frame_encoder.cc',
  'freed_memory.cc',
  'log.cc',
  'message.cc',
  'message_builder.cc',
  'names.cc',
  'peer.cc',
  'poller.cc',
  'refusals.cc',
  'rpc_address.cc',
  'rpc_error.cc',
  'text.cc',
  'write_batch.cc',
)
