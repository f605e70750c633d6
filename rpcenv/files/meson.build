library_sources += files(
  'download.cc',
  'file_reader.cc',
  'served_files.cc',
)
