transport_peers = files(
  'dial_queue.cc',
  'dial_schedule.cc',
  'local_link.cc',
  'peer_table.cc',
  'routing.cc',
)
