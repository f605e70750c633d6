transport_flow = files(
  'item_queue.cc',
  'item_reader.cc',
  'item_writer.cc',
  'lane_budget.cc',
  'outbox_lane.cc',
  'reply_queue.cc',
  'shared_budget.cc',
  'stream.cc',
  'stream_table.cc',
)
