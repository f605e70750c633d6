subdir('credit')
subdir('streams')
subdir('session')
subdir('peers')
subdir('net')

library_sources += files(
  'context.cc',
  'link.cc',
  'transport.cc',
)
