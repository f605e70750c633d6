cli11 = dependency('CLI11', version: '>= 2.1', include_type: 'system')

subdir('program')
rpcenv_program = executable(
  'rpcenv',
  program_sources,
  include_directories: program_includes,
  dependencies: [rpcenv_dep, cli11, glog],
  install: true,
)

if tests_option.allowed()
  subdir('examples')
endif
