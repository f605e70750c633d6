library_sources += files(
  'dial_schedule.cc',
  'local_link.cc',
  'peer_table.cc',
  'waiting_room.cc',
)
