transport_peers = files(
  'dial_schedule.cc',
  'local_link.cc',
  'peer_table.cc',
  'routing.cc',
  'waiting_room.cc',
)
