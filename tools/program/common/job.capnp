# The conversation between `rpcenv driver` and `rpcenv executor`.
# It has no heartbeat and no order to stop: the transport tells each side when the other has gone, and whether cleanly.
@0x8f2b6d41a7c3e950;
$import "/capnp/c++.capnp".namespace("program");
using Rpc = import "/rpcenv/rpc.capnp";

# To the driver's scheduler.

struct RetrieveJobConfig @0x91c4e7a25b0d3f68 {
  unused @0 :UInt16;
  appliesEnvironment @1 :Bool;  # It heeds `workingFolder` and `variables`. A job that has them refuses others.

  struct Reply @0x91c4e7a25b0d3f69 {
    files @0 :List(File);
    shell @1 :Text;  # Empty for /bin/sh.
    workingFolder @2 :Text;   # Empty for the executor's own.
    variables @3 :List(Text); # Each is NAME=VALUE.
  }
  struct File {
    name @0 :Text;
    path @1 :Text;  # Of its URI, at the address by which the executor knows the driver.
  }
}

struct RegisterExecutor @0xa6e0b38f4d17c29a {
  id @0 :Text;
  runner @1 :Rpc.EndpointRef;
  cores @2 :UInt32;

  struct Reply @0xa6e0b38f4d17c29b {}
}

struct StatusUpdate @0xb35f9c60e2a8417c {
  # The next output of a task, and perhaps its end.
  task @0 :UInt64;
  output @1 :Data;
  errors @2 :Data;
  hasEnded @3 :Bool;
  failure @4 :Text;
  # Empty if it succeeded. The job log looks in it for "exit status N" or "killed by signal N".
  leftProcesses @5 :Bool;  # Its shell did, and they were killed. The driver counts that as a failure.
}

struct DrainExecutor @0xd71e3b08a64c95f2 {
  # The sender is to get no more tasks. The driver disconnects it once those that it has have ended.
  struct Reply @0xd71e3b08a64c95f3 {}
}

# To an executor's task runner.

struct LaunchTask @0xc8d24a75f09b6e3e {
  task @0 :UInt64;  # Counts from 0.
  command @1 :Text;
  timeout @2 :UInt64;  # Microseconds. 0 means none.
}
