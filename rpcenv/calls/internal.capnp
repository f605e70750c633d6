# What every env answers, as ordinary asks to reserved names. docs/protocol.md gives the rules.
# Released peers read this: only append.
@0xb84e2f6a90d1c735;
$import "/capnp/c++.capnp".namespace("rpcenv::wire");
using Rpc = import "/rpcenv/rpc.capnp";

# To "endpoint-verifier", as is GetStats of stats.capnp.

struct LookUp @0xc1d6f0a3b7e85924 {
  name @0 :Text;
  wait @1 :Bool;  # If the name is not registered, answer once it is.

  struct Reply @0xc1d6f0a3b7e85925 {
    ref @0 :Rpc.EndpointRef;
  }
}

struct Watch @0xd7a2c94e1f6b3808 {
  # Answered once that endpoint has stopped. It fails if `peer` is not the receiver.
  peer @0 :UInt64;
  registration @1 :UInt64;  # If it is 0, that of the endpoint that has `name` now.
  name @2 :Text;

  struct Reply @0xd7a2c94e1f6b3809 {}
}

struct Echo @0xe95b38d7a04c6f12 {
  struct Reply @0xe95b38d7a04c6f13 {}
}

struct ListEndpoints @0xf36c81b5d29e7a40 {
  struct Reply @0xf36c81b5d29e7a41 {
    endpoints @0 :List(Endpoint);
  }
  struct Endpoint {
    name @0 :Text;
    handlers @1 :List(Handler);
  }
  struct Handler {
    name @0 :Text;    # For people to read.
    isAsk @1 :Bool;
    type @2 :UInt64;
    method @3 :Text;  # For Bytes. Empty if it takes any.
    isStream @4 :Bool;
  }
}

# To "rpcenv.files".

struct ReadFile @0xa40f7e29c8b6d356 {
  # Opens a stream. Its outputs are Replies with the file's pieces, and its reply is empty.
  path @0 :Data;     # The path of the URI, decoded, without its first slash.

  struct Reply @0xa40f7e29c8b6d357 {
    data @0 :Data;
    size @1 :UInt64;
    stamp @2 :UInt64;  # Differs if the file has changed or been replaced.
    executable @3 :Bool;
  }
}

# From a worker to its group's endpoint, which its ticket names.

struct AttachWorker @0xb6f1d83c5a07e942 {
  token @0 :Text;
  pid @1 :Int32;
  control @2 :Rpc.EndpointRef;  # Takes StopWorker.

  struct Reply @0xb6f1d83c5a07e943 {}
}

struct WorkerReady @0xc47e09b2d6a3f851 {}  # Its endpoints are registered.

# From the driver to a worker's "rpcenv.worker".

struct StopWorker @0xd92b5f60c8e1a734 {}
