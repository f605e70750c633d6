subdir('include/rpcenv')
library_sources += rpc_capnp

subdir('base')
subdir('message')
subdir('frames')
