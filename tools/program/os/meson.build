program_sources += files(
  'child.cc',
  'console.cc',
  'ending.cc',
  'system.cc',
  'text.cc',
  'whole_file.cc',
)
