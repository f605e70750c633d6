# The structs that rpcenv lends to applications. Import them with
#   using Rpc = import "/rpcenv/rpc.capnp";
@0xc7a1e5d3b2f49068;
$import "/capnp/c++.capnp".namespace("rpcenv");

struct EndpointRef @0xe3b0a6f15d7c2841 {
  # An RpcEndpointRef inside a message. Fill it with RpcEndpointRef::write_to and read it with RpcEnv::ref.
  name @0 :Text;
  peer @1 :UInt64;          # The id of the env that hosts the endpoint.
  host @2 :Text;            # Empty if that env is in client mode.
  port @3 :UInt16;
  registration @4 :UInt64;  # Tells endpoints apart that had the same name in turn. 0 for any of them.
  machine @5 :Text;         # If `host` is loopback, names the machine on which it means that env. May be empty.

  # For a ref with several addresses. The fields above are those of its present target.
  addresses @6 :List(Text);  # Each is spark://HOST:PORT.
  present @7 :UInt32;        # An index in those.
  addressesMachine @8 :Text; # As `machine`, for those.

  pinned @9 :Bool;  # It reaches only that env, and that registration.
}

struct Bytes @0x9d42c8e07f1b35a6 {
  # A message with no schema of its own. It is routed by `method`, and a request is answered with Bytes.
  method @0 :Text;
  data @1 :Data;
}
