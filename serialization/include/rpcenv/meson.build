# Generated here, so that <rpcenv/rpc.capnp.h> is spelled the same in the build tree as once installed.
rpc_capnp = custom_target(
  input: 'rpc.capnp',
  output: ['rpc.capnp.h', 'rpc.capnp.c++'],
  command: capnp_compile,
  install: true,
  install_dir: [get_option('includedir') / 'rpcenv', false],
)

install_headers('headers.h', 'message.h', 'message_builder.h', 'peer.h', 'rpc.capnp', 'rpc_address.h', 'rpc_error.h', subdir: 'rpcenv')
install_headers('detail/body_ptr.h', subdir: 'rpcenv/detail')
