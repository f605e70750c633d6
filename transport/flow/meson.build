transport_flow = files(
  'budget.cc',
  'item_queue.cc',
  'item_reader.cc',
  'item_writer.cc',
  'lane_account.cc',
  'outbox_lane.cc',
  'reply_queue.cc',
  'stream.cc',
  'stream_table.cc',
)
