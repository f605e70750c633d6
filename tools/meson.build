cli11 = dependency('CLI11', version: '>= 2.1', include_type: 'system')

# Cap'n Proto's schema parser has no pkg-config file of its own.
capnpc = cpp.find_library('capnpc', dirs: capnp.get_variable('libdir'))

subdir('program')
rpcenv_program = executable(
  'rpcenv',
  program_sources,
  include_directories: program_includes,
  dependencies: [rpcenv_dep, capnp_json, capnpc, cli11, fmt, glog],
  install: true,
  install_rpath: get_option('default_library') == 'static' ? '' : get_option('prefix') / get_option('libdir'),
)
install_data('rpcenv.sbatch')

if tests_option.allowed()
  subdir('examples')
endif
