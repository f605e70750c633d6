rpcenv_settings = files(
  'cpu_share.cc',
  'general_ssl.cc',
  'load.cc',
  'properties.cc',
  'resolve.cc',
  'secret.cc',
  'setting.cc',
  'small_file.cc',
  'table.cc',
  'values.cc',
)
