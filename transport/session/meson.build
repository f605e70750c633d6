transport_session = files(
  'hello.cc',
  'intake.cc',
  'leftovers.cc',
  'outbox.cc',
  'session.cc',
)
