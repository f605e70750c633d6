transport_net = files(
  'connection.cc',
  'io_context.cc',
  'io_threads.cc',
  'openssl_sharing.cc',
  'socket.cc',
  'socket_network.cc',
  'tls_context.cc',
  'tls_stream.cc',
  'transport_client.cc',
  'transport_server.cc',
)
# In no unit: its <linux/tcp.h> clashes with Asio's <netinet/tcp.h>.
library_sources += files('round_trip.cc')
