program_includes = include_directories('.')
program_sources = files('main.cc')

subdir('os')
subdir('common')
subdir('bench')
subdir('client')
subdir('executor')
subdir('driver')
