@0xe7c15a93d40b8f26;
$import "/capnp/c++.capnp".namespace("test");
using Rpc = import "/rpcenv/rpc.capnp";

struct Number {
  value @0 :Int64;
  padding @1 :Data;
  struct Reply {
    value @0 :Int64;
    padding @1 :Data;
  }
}

struct Series {
  count @0 :Int64;
  padding @1 :UInt32;  # Of each odd output.
  struct Input {
    value @0 :Int64;
    padding @1 :Data;
  }
  struct Output {
    value @0 :Int64;
    padding @1 :Data;
  }
  struct Reply {
    inputs @0 :Int64;
  }
}

struct Introduce {
  ref @0 :Rpc.EndpointRef;
  struct Reply {
    ref @0 :Rpc.EndpointRef;
  }
}

struct Empty {}

struct Crowd {
  members @0 :List(Empty);
}
