test_capnp = custom_target(input: 'test.capnp', output: ['test.capnp.h', 'test.capnp.c++'], command: capnp_compile)

support_base = declare_dependency(
  sources: [test_capnp[0], frame_capnp[0]],
  include_directories: private_includes,
  compile_args: [
    '-DRPCENV_PROGRAM_DIR="@0@"'.format(meson.project_build_root() / 'tools'),
    '-DRPCENV_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  ],
  dependencies: [sim_dep, gtest, gmock, fmt, glog, openssl],
)
support_sources = files(
  'certificates.cc',
  'descriptor_shortage.cc',
  'errors.cc',
  'folder.cc',
  'forked.cc',
  'log.cc',
  'peer_crowd.cc',
  'probe.cc',
  'process.cc',
  'proxy.cc',
  'sockets.cc',
  'streamer.cc',
  'wire.cc',
)
support = static_library(
  'support',
  custom_target(input: support_sources, output: 'support_unit.cc', kwargs: unit),
  test_capnp,
  dependencies: support_base,
  override_options: test_options,
)
support_dep = declare_dependency(link_with: support, dependencies: support_base)
