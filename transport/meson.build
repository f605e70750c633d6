subdir('flow')
subdir('session')
subdir('peers')
subdir('net')

transport_top = files(
  'context.cc',
  'link.cc',
  'transport.cc',
)
