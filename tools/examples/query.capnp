@0xd3b8f1a27c6e9045;

struct Scan {
  table @0 :Text;
  struct Output { row @0 :Data; }  # From the handler. A struct Input would go the other way.
  struct Reply { rows @0 :UInt64; }
}

struct Count {
  table @0 :Text;
  struct Reply { rows @0 :UInt64; }
}
