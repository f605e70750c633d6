registry_capnp = custom_target(
  input: 'registry.capnp',
  output: ['registry.capnp.h', 'registry.capnp.c++'],
  command: capnp_compile,
)
examples = [
  executable('hello', 'hello.cc', dependencies: rpcenv_dep),
  executable('registry', 'registry.cc', registry_capnp, dependencies: rpcenv_dep),
]
