program_sources += files(
  'child.cc',
  'console.cc',
  'exit_waiter.cc',
  'system.cc',
  'text.cc',
  'whole_file.cc',
)
