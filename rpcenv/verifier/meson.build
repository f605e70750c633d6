rpcenv_verifier = files(
  'ping.cc',
  'snapshot.cc',
  'verifier.cc',
  'watch.cc',
)
