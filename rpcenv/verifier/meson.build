rpcenv_verifier = files(
  'snapshot.cc',
  'verifier.cc',
)
