program_os = files(
  'child.cc',
  'console.cc',
  'exit_waiter.cc',
  'limits.cc',
  'process_session.cc',
  'shell.cc',
  'system.cc',
  'text.cc',
  'whole_file.cc',
)
