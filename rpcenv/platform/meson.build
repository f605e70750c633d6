library_sources += files(
  'platform.cc',
  'side_thread.cc',
)
