rpcenv_platform = files(
  'platform.cc',
  'side_thread.cc',
)
