subdir('platform')
subdir('settings')
subdir('stats')
subdir('calls')
subdir('streams')
subdir('endpoints')
subdir('verifier')
subdir('files')
subdir('api')
subdir('workers')

library_sources += configure_file(input: 'version.cc.in', output: 'version.cc', configuration: {'VERSION': meson.project_version()})

# Fewer units make a whole build quicker, and smaller ones the build after a change.
library_units = {
  'serialization': [serialization_base, serialization_message, serialization_frames, dispatcher_runtime, dispatcher_sources, rpcenv_settings],
  'transport': [transport_flow, transport_session, transport_peers, transport_top],
  'net': [transport_net, rpcenv_platform, rpcenv_stats],
  'calls': [rpcenv_calls, rpcenv_streams, rpcenv_endpoints],
  'env': [rpcenv_verifier, rpcenv_files, rpcenv_api],
  'workers': [rpcenv_workers],
}
foreach name, sources : library_units
  library_sources += custom_target(input: sources, output: name + '_unit.cc', kwargs: unit)
endforeach

public_includes = include_directories('include', '../serialization/include')
private_includes = include_directories('..')
public_dependencies = [threads, boost, capnp]

# Inline as if not position-independent, and as freely in a large unit as in a small file. Copy small structs by their
# fields, since a wide load of narrow stores stalls. Clear memory with memset, which starts faster than `rep stos`.
# Let a prefetch claim its line for writing.
speed_flags = cpp.get_supported_arguments(
  '-fno-semantic-interposition',
  '--param=inline-unit-growth=200',
  '-fno-tree-slp-vectorize',
  '-mstringop-strategy=libcall',
  '-mprfchw',
)

rpcenv_library = library(
  'rpcenv',
  library_sources,
  include_directories: [public_includes, private_includes],
  dependencies: [public_dependencies, capnp_json, fmt, glog, openssl],
  cpp_args: speed_flags,
  version: meson.project_version(),
  soversion: meson.project_version(),  # There is no stable ABI.
  install: true,
)
install_headers('../serialization/frames/frame.capnp', 'calls/internal.capnp', 'stats/stats.capnp', subdir: 'rpcenv/wire')
install_subdir('include/rpcenv', install_dir: get_option('includedir'))

rpcenv_dep = declare_dependency(
  link_with: rpcenv_library,
  include_directories: public_includes,
  sources: rpc_capnp[0],
  dependencies: public_dependencies,
  variables: {'schemadir': schema_dir},
)
meson.override_dependency('rpcenv', rpcenv_dep)

import('pkgconfig').generate(
  rpcenv_library,
  description: 'Named endpoints that ask and send across hosts',
  requires: ['capnp'],
  variables: {'schemadir': '${includedir}'},
)

cmake_dir = get_option('libdir') / 'cmake/rpcenv'
install_data('rpcenvConfig.cmake', install_dir: cmake_dir)
configure_file(
  input: 'rpcenvConfigVersion.cmake.in',
  output: 'rpcenvConfigVersion.cmake',
  configuration: {'VERSION': meson.project_version()},
  install_dir: cmake_dir,
)

subdir('sim')
