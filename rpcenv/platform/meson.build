library_sources += files(
  'side_thread.cc',
)
