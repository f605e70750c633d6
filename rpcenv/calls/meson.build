library_sources += files(
  'call_owner.cc',
  'callback_inbox.cc',
  'caller.cc',
  'completions.cc',
  'env_state.cc',
  'outgoing_call.cc',
  'ref_state.cc',
  'role_visit.cc',
  'waiter.cc',
)
