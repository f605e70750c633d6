library_sources += custom_target(input: 'internal.capnp', output: ['internal.capnp.h', 'internal.capnp.c++'], command: capnp_compile)
rpcenv_calls = files(
  'ask_all.cc',
  'call.cc',
  'call_context.cc',
  'callback_inbox.cc',
  'caller.cc',
  'completions.cc',
  'endpoint_state.cc',
  'env_state.cc',
  'fail_over.cc',
  'operation.cc',
  'ref_state.cc',
  'verifier_requests.cc',
  'waiter.cc',
)
