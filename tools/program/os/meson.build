program_os = files(
  'child.cc',
  'console.cc',
  'exit_waiter.cc',
  'limits.cc',
  'process_session.cc',
  'system.cc',
  'text.cc',
  'whole_file.cc',
)
