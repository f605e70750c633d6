rpcenv_groups = files(
  'ask_all.cc',
  'fail_over.cc',
)
