rpcenv_meters = files(
  'disconnect_log.cc',
  'endpoint_meter.cc',
  'handler_meter.cc',
  'histogram.cc',
  'status_board.cc',
  'warnings.cc',
)
