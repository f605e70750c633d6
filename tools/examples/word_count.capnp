@0xa6d20c5e97b1f483;
using Rpc = import "/rpcenv/rpc.capnp";

struct Join {
  mapper @0 :Rpc.EndpointRef;
  reducer @1 :Rpc.EndpointRef;
}

struct Map {
  # Shuffle the words of the lines that begin in this part of the file.
  path @0 :Text;
  begin @1 :UInt64;
  end @2 :UInt64;
  reducers @3 :List(Rpc.EndpointRef);
  struct Reply {}
}

struct Collect {
  struct Output {
    word @0 :Text;
    count @1 :UInt64;
  }
  struct Reply {}
}
