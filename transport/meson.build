subdir('credit')
subdir('streams')
subdir('session')
subdir('peers')
subdir('net')

transport_top = files(
  'context.cc',
  'link.cc',
  'transport.cc',
)
