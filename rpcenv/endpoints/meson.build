rpcenv_endpoints = files(
  'arrival_router.cc',
  'dead_letters.cc',
  'endpoint_table.cc',
  'handler_table.cc',
  'hosted_endpoint.cc',
  'incoming_call.cc',
  'peer_events.cc',
)
