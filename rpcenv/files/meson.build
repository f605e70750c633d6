rpcenv_files = files(
  'download.cc',
  'file_channel.cc',
  'file_reader.cc',
  'served_files.cc',
)
