transport_flow = files(
  'budget.cc',
  'flow_queue.cc',
  'item_reader.cc',
  'item_writer.cc',
  'lane_account.cc',
  'outbox_lane.cc',
  'reply_flows.cc',
  'stream.cc',
  'stream_table.cc',
)
