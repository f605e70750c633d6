transport_session = files(
  'frame_receiver.cc',
  'hello.cc',
  'outbox.cc',
  'session.cc',
  'unfinished_calls.cc',
)
