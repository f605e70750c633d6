library_sources += files(
  'connection.cc',
  'io_context.cc',
  'io_threads.cc',
  'round_trip.cc',
  'socket.cc',
  'socket_network.cc',
  'tls_context.cc',
  'tls_stream.cc',
  'transport_client.cc',
  'transport_server.cc',
)
