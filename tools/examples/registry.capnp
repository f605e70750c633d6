@0xf1e8b2c6a4d09735;
using Rpc = import "/rpcenv/rpc.capnp";

struct Register @0xd1f3a07c5b9e2461 {
  id @0 :Text;
  executor @1 :Rpc.EndpointRef;
  struct Reply { appId @0 :Text; }
}

struct Launch @0xa84c17e6f0d35b92 { task @0 :UInt64; }
