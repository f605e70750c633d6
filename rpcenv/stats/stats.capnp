# An env's snapshot, on the wire and as /status.json. <rpcenv/stats.h> says what each field means.
# Released peers and scripts read this: only append, and rename nothing.
@0xd93b6e41a7c2f058;
$import "/capnp/c++.capnp".namespace("rpcenv::wire");

struct GetStats @0x8e5f27c1b9a3d460 {
  # To "endpoint-verifier".
  struct Reply @0x8e5f27c1b9a3d461 {
    self @0 :Peer;
    uptimeSeconds @1 :Float64;
    sharedThreads @2 :UInt64;
    ioThreads @3 :UInt64;
    bytesSent @4 :UInt64;
    bytesReceived @5 :UInt64;
    pendingAsks @6 :UInt64;
    lateReplies @7 :UInt64;
    deadLetters @8 :List(ErrorCount);
    failedAsks @9 :List(ErrorCount);
    endpoints @10 :List(EndpointStats);
    peers @11 :List(PeerStats);
    disconnects @12 :List(ErrorCount);
    lastDisconnects @13 :List(Disconnect);
    refusedHandshakes @14 :UInt64;
  }
}

struct Peer {
  id @0 :Text;             # Sixteen hexadecimal digits.
  name @1 :Text;
  version @2 :Text;
  address @3 :Text;        # HOST:PORT, or empty.
  socketAddress @4 :Text;  # The same.
  security @5 :Text;       # "none", "secret" or "certificates".
  subject @6 :Text;
}

struct ErrorCount {
  reason @0 :Text;  # The name of an rpcenv::ErrorCode.
  count @1 :UInt64;
}

struct Histogram {
  boundsSeconds @0 :List(Float64);
  counts @1 :List(UInt64);
  sumSeconds @2 :Float64;
}

struct RunningHandler {
  what @0 :Text;
  ageSeconds @1 :Float64;
  processId @2 :Int32;
  threadId @3 :Int32;
}

struct Handler {
  name @0 :Text;
  kind @1 :Text;    # "send", "ask" or "stream".
  typeId @2 :Text;  # Sixteen hexadecimal digits.
  method @3 :Text;
}

struct OpenCall {
  sender @0 :Peer;
  ageSeconds @1 :Float64;
}

struct HandlerStats {
  handler @0 :Handler;
  calls @1 :UInt64;
  failures @2 :UInt64;
  answerTime @3 :Histogram;
  openCalls @4 :UInt64;
  oldestOpen @5 :List(OpenCall);
}

struct EndpointStatus {
  # See <rpcenv/endpoint_status.h>.
  figures @0 :List(Figure);
  columns @1 :List(Text);
  rows @2 :List(List(Text));
  problem @3 :Text;
  title @4 :Text;
  outcome @5 :Text;
  tables @6 :List(Table);

  struct Table {
    title @0 :Text;
    columns @1 :List(Text);
    rows @2 :List(List(Text));
    omitted @3 :UInt64;
  }
  struct Figure {
    name @0 :Text;
    value @1 :Float64;
    goal @2 :Float64;
  }
}

struct EndpointStats {
  name @0 :Text;
  ownThreads @1 :UInt64;
  isStuck @2 :Bool;
  isFull @3 :Bool;
  isStopping @4 :Bool;
  queuedMessages @5 :UInt64;
  queuedBytes @6 :UInt64;
  byteLimit @7 :UInt64;
  lentBytes @8 :UInt64;
  waitingSenders @9 :UInt64;
  asks @10 :UInt64;
  sends @11 :UInt64;
  failures @12 :UInt64;
  queueTime @13 :Histogram;
  handlerTime @14 :Histogram;
  running @15 :List(RunningHandler);
  handlers @16 :List(HandlerStats);
  callbacks @17 :UInt64;
  callbackTime @18 :Histogram;
  status @19 :EndpointStatus;
  statusAgeSeconds @20 :Float64;
}

struct PeerStats {
  peer @0 :Peer;
  roundTripSeconds @1 :Float64;
  bytesSent @2 :UInt64;
  bytesReceived @3 :UInt64;
  outboxBytes @4 :UInt64;
  unsentReplyBytes @5 :UInt64;
  endpointsShortOfCredit @6 :UInt64;
  creditWaitSeconds @7 :Float64;
  pendingAsks @8 :UInt64;
  awaitedReplies @9 :UInt64;
  oldestAskAgeSeconds @10 :Float64;
  oldestAskEndpoint @11 :Text;
  lastHeardSeconds @12 :Float64;
  hasMissedPing @13 :Bool;
}

struct Disconnect {
  peer @0 :Peer;
  ageSeconds @1 :Float64;
  code @2 :Text;  # The name of an rpcenv::ErrorCode.
  why @3 :Text;
}
