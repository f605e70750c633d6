frame_capnp = custom_target(input: 'frame.capnp', output: ['frame.capnp.h', 'frame.capnp.c++'], command: capnp_compile)

library_sources += frame_capnp
serialization_frames = files(
  'failure.cc',
  'frame_decoder.cc',
  'frame_encoder.cc',
  'header_codec.cc',
  'write_batch.cc',
)
