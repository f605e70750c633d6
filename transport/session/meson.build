transport_session = files(
  'hello.cc',
  'intake.cc',
  'item_queue.cc',
  'leftovers.cc',
  'outbox.cc',
  'reply_queue.cc',
  'session.cc',
)
