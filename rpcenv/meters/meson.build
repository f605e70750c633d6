library_sources += files(
  'endpoint_meter.cc',
  'histogram.cc',
  'warnings.cc',
)
