library_sources += files(
  'ask_all.cc',
  'fail_over.cc',
)
