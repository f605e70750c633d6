@0xa6d20c5e97b1f483;
using Rpc = import "/rpcenv/rpc.capnp";

struct Map {
  # Shuffle the words of the lines that begin in this part of the file. It is a stream, which has no deadline.
  path @0 :Text;
  begin @1 :UInt64;
  end @2 :UInt64;
  reducers @3 :List(Rpc.EndpointRef);
  attempt @4 :Text;  # Keeps its words apart from those of an attempt that has failed.
  struct Reply {}
}

struct Collect {
  attempt @0 :Text;
  struct Output {
    word @0 :Text;
    count @1 :UInt64;
  }
  struct Reply {}
}
