# What `rpcenv ping` and `rpcenv ls` print with --json. Scripts read this: only append, and rename nothing.
@0xc46d1b8f92e7a305;
$import "/capnp/c++.capnp".namespace("program::output");

struct Ping {
  name @0 :Text;
  id @1 :Text;
  address @2 :Text;
  version @3 :Text;
  security @4 :Text;
  roundTripSeconds @5 :Float64;
}

struct Listing {
  endpoints @0 :List(Endpoint);

  struct Endpoint {
    name @0 :Text;
    handlers @1 :List(Handler);
  }
  struct Handler {
    name @0 :Text;
    kind @1 :Text;    # "ask", "send" or "stream".
    typeId @2 :Text;  # As a schema spells it, without the @.
    method @3 :Text;
  }
}
