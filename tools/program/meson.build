program_includes = include_directories('.')
program_sources = []

subdir('os')
subdir('common')
subdir('bench')
subdir('client')
subdir('executor')
subdir('driver')

program_units = {
  'job': [program_os, program_common, program_executor, program_driver],
  'commands': [program_bench, program_client, files('main.cc')],
}
foreach name, sources : program_units
  # The program's includes start from this folder, so that it cannot reach the library's private headers.
  program_sources += custom_target(input: sources, output: name + '_unit.cc', kwargs: unit + {'command': [write_unit, '@CURRENT_SOURCE_DIR@', '@INPUT@']})
endforeach
