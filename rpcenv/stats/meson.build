library_sources += [
  custom_target(input: 'stats.capnp', output: ['stats.capnp.h', 'stats.capnp.c++'], command: capnp_compile),
  custom_target(
    input: 'page.capnp',
    output: ['page.capnp.h', 'page.capnp.c++'],
    command: capnp_compile,
    depend_files: [
      'page/charts.js',
      'page/dom.js',
      'page/index.html',
      'page/main.js',
      'page/style.css',
      'page/tables.js',
      'page/units.js',
    ],
  ),
]
rpcenv_stats = files(
  'counters.cc',
  'endpoint_meter.cc',
  'handler_meter.cc',
  'prometheus.cc',
  'stats_codec.cc',
  'status_server.cc',
  'warnings.cc',
)
