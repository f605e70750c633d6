examples = [
  executable('hello', 'hello.cc', dependencies: rpcenv_dep),
  executable('cluster', 'cluster.cc', dependencies: rpcenv_dep),
  executable('graceful_stop', 'graceful_stop.cc', dependencies: rpcenv_dep),
  executable('failover_test', 'failover_test.cc', dependencies: sim_dep),
  executable('permissions', 'permissions.cc', dependencies: rpcenv_dep),
  executable('long_poll', 'long_poll.cc', dependencies: rpcenv_dep),
  executable('coroutine_service', 'coroutine_service.cc', dependencies: [rpcenv_dep, glog]),
]
foreach name : ['query', 'registry', 'word_count']
  schema = custom_target(input: name + '.capnp', output: [name + '.capnp.h', name + '.capnp.c++'], command: capnp_compile)
  examples += executable(name, name + '.cc', schema, dependencies: name == 'word_count' ? sim_dep : rpcenv_dep)
endforeach

examples += executable('protobuf', 'protobuf.cc', dependencies: [rpcenv_dep, protobuf])
# tracing.cc needs opentelemetry-cpp, so tests/system/tracing.sh builds it.
