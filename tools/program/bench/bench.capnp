# What `rpcenv bench` sends.
@0xd3a97e50c1b4f826;
$import "/capnp/c++.capnp".namespace("program");

struct Echo {
  data @0 :Data;
  struct Reply {
    data @0 :Data;
  }
}

struct Drop {
  data @0 :Data;
}

struct CountDrops {
  # How many came since the last count.
  struct Reply {
    count @0 :UInt64;
  }
}
