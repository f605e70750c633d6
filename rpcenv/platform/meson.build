rpcenv_platform = files(
  'platform.cc',
)
