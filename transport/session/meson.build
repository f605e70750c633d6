library_sources += files(
  'hello.cc',
  'intake.cc',
  'leftovers.cc',
  'outbox.cc',
  'reply_queue.cc',
  'session.cc',
)
