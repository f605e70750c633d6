cli11 = dependency('CLI11', version: '>= 2.1', include_type: 'system')

# Cap'n Proto's schema parser has no pkg-config file of its own.
capnpc = cpp.find_library('capnpc', dirs: capnp.get_variable('libdir'))

# Relative, so that the prefix can be moved.
library_from_program = '$ORIGIN'
foreach level : get_option('bindir').split('/')
  library_from_program = library_from_program / '..'
endforeach
library_from_program = library_from_program / get_option('libdir')

subdir('program')
program_dep = declare_dependency(include_directories: program_includes, dependencies: [rpcenv_dep, capnp_json, capnpc, fmt, glog])
rpcenv_program = executable(
  'rpcenv',
  'program/main.cc',
  link_with: static_library('program', program_sources, dependencies: program_dep),
  dependencies: [program_dep, cli11],
  # It only parses the command line, and CLI11 is slow to optimise.
  override_options: ['optimization=1'],
  install: true,
  install_rpath: get_option('default_library') == 'static' ? '' : library_from_program,
)
install_data('rpcenv.sbatch')

if tests_option.allowed()
  subdir('examples')
endif
