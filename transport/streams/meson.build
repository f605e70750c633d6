transport_streams = files(
  'item_reader.cc',
  'item_writer.cc',
  'stream.cc',
  'stream_table.cc',
)
