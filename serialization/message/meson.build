serialization_message = files(
  'body.cc',
  'body_reader.cc',
  'message.cc',
  'message_builder.cc',
)
