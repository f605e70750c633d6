program_includes = include_directories('.')
program_sources = []

subdir('os')
subdir('common')
subdir('job')
subdir('bench')
subdir('client')
subdir('executor')
subdir('driver')

# The program's includes start from this folder, so that it cannot reach the library's private headers.
program_sources += custom_target(
  input: [program_os, program_common, program_job, program_bench, program_client, program_executor, program_driver],
  output: 'program_unit.cc',
  kwargs: unit + {'command': [write_unit, '@CURRENT_SOURCE_DIR@', '@INPUT@']},
)
