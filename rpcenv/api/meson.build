rpcenv_api = files(
  'ask_options.cc',
  'build_check.cc',
  'env_core.cc',
  'housekeeper.cc',
  'periodic_task.cc',
  'rpc_endpoint.cc',
  'rpc_endpoint_ref.cc',
  'rpc_env.cc',
  'rpc_stream.cc',
  'shutdown.cc',
  'watch_handle.cc',
)
