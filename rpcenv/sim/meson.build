sim_sources = files(
  'cluster.cc',
  'fabric.cc',
  'fault_injector.cc',
  'hosts.cc',
  'pipe.cc',
  'scheduler.cc',
  'stall_watch.cc',
  'trace.cc',
  'virtual_launcher.cc',
  'virtual_network.cc',
  'virtual_platform.cc',
  'virtual_runtime.cc',
  'virtual_socket.cc',
)

sim_library = library(
  'rpcenv-sim',
  custom_target(input: sim_sources, output: 'sim_unit.cc', kwargs: unit),
  include_directories: private_includes,
  dependencies: [rpcenv_dep, fmt],
  version: meson.project_version(),
  soversion: meson.project_version(),
  install: true,
  install_rpath: get_option('default_library') == 'static' ? '' : '$ORIGIN',
)

sim_dep = declare_dependency(link_with: sim_library, dependencies: rpcenv_dep)
meson.override_dependency('rpcenv-sim', sim_dep)

import('pkgconfig').generate(
  sim_library,
  description: 'Runs a cluster of rpcenv envs on a simulated clock and network',
  requires: rpcenv_library,
)
