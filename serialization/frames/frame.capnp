# What two envs say to each other. docs/protocol.md gives the rules.
# Released peers read this: only append fields, kinds and codes.
@0xa9f3c1d8e6b27054;
$import "/capnp/c++.capnp".namespace("rpcenv::wire");

struct Frame {
  bodySize @0 :UInt32;  # The bytes that follow this frame. A multiple of 8.

  union {
    ping @1 :Void;
    hello @2 :Hello;
    join :group {
      connected @3 :Bool;  # Whether the sender already has a connection to the receiver.
      number @4 :UInt64;   # Rises with every Join that the sender makes.
    }
    use @5 :Void;
    close :group {
      reason @6 :CloseReason;
      text @7 :Text;
    }
    request :group {
      lane @8 :Text;        # The name of the endpoint.
      call @9 :UInt64;      # 0 for a one-way message.
      type @10 :UInt64;     # The Cap'n Proto id of the message's root struct.
      size @11 :UInt32;     # The whole message. What this frame's body lacks follows in fragments.
      timeLeft @12 :UInt64; # Microseconds. 0 means no deadline.
    }
    reply :group {
      call @13 :UInt64;
      type @14 :UInt64;     # The id of Failure if the ask failed.
      size @15 :UInt32;
    }
    fragment :group {
      lane @16 :Text;       # Empty for the rest of a reply.
    }
    abort :group {
      lane @17 :Text;       # The half-sent request on this lane will not be finished.
    }
    cancel :group {
      call @18 :UInt64;
    }
    want :group {
      lane @19 :Text;
      bytes @20 :UInt64;
    }
    credit :group {
      lane @21 :Text;
      bytes @22 :UInt64;
    }
    return :group {
      lane @23 :Text;
      bytes @24 :UInt64;
    }

    # With the feature interleavedReplies, in place of a fragment with no lane.
    replyFragment :group {
      call @25 :UInt64;
    }
    abortReply :group {
      call @26 :UInt64;     # The half-sent reply to this cancelled call will not be finished.
    }

    # With the feature disconnectNotice, just before join or use.
    disconnected :group {
      text @27 :Text;       # The sender ended its last connection to the receiver on purpose, for this reason.
    }

    # With the feature headers, just before a request. Its body, if it has one, is a message of Headers.
    preface :group {
      opensStream @28 :Bool;  # With the feature streams.
    }

    # With the feature streams. An input comes from the asker of its call, and an output goes to it.
    input :group {
      call @29 :UInt64;
      type @30 :UInt64;
      size @31 :UInt32;     # The whole item. What this frame's body lacks follows in the signals "more".
    }
    output :group {
      call @32 :UInt64;
      type @33 :UInt64;
      size @34 :UInt32;
    }
    stream :group {
      call @35 :UInt64;
      bytes @36 :UInt64;
      fromAsker @37 :Bool;
      signal @38 :StreamSignal;
    }

    # With the feature leaving, at any time after hello.
    leaving @39 :Void;      # The sender is shutting down, and wants no more requests.
    lastRequest @40 :Void;  # The answer: no request follows.
  }
}

# The bits of Hello.features. docs/protocol.md says what a side gets that lacks one.
const interleavedReplies :UInt64 = 1;
const disconnectNotice :UInt64 = 2;
const headers :UInt64 = 4;
const streams :UInt64 = 8;
const leaving :UInt64 = 16;

struct Hello {
  protocol @0 :UInt16;
  features @1 :UInt64;          # What the sender can do.
  requiredFeatures @2 :UInt64;  # What the receiver must be able to do.
  cluster @3 :Text;
  id @4 :UInt64;                # Random, not 0, and new for every env.
  name @5 :Text;
  host @6 :Text;                # The advertised address. Empty in client mode.
  port @7 :UInt16;
  maxMessageSize @8 :UInt32;    # The largest message that the sender accepts.
  window @9 :UInt32;            # The credit with which each lane towards the sender starts.
  pingInterval @10 :UInt32;     # Milliseconds of silence after which the sender wants a ping.
  release @11 :Text;            # The sender's version of rpcenv, for people to read.
}

enum CloseReason {
  shutdown @0;
  duplicate @1;
  disconnected @2;
  refused @3;
  protocolError @4;
  busy @5;
}

enum StreamSignal {
  accept @0;  # From the handler's side, before anything else.
  credit @1;  # From a reader.

  # From a writer, in order with its items.
  more @2;    # The frame's body continues the half-sent item.
  abort @3;   # That item will not be finished, since the stream has ended.
  want @4;
  return @5;
  end @6;     # From the asker: there are no more inputs.
  release @7; # From the asker, after end: it reads no more, and the handler is to read all the same.
}

struct Headers {
  entries @0 :List(Entry);
  registration @1 :UInt64;  # Unless it is 0, an endpoint with another registration must refuse the request.
  struct Entry {
    name @0 :Text;
    value @1 :Data;
  }
}

struct Failure @0xf08d5b27c94e6a13 {
  # The reply to an ask that failed.
  code @0 :UInt16;  # An rpcenv::ErrorCode.
  ran @1 :UInt8;    # 0 maybe, 1 no, 2 yes.
  text @2 :Text;
  applicationCode @3 :Int64;
  transient @4 :Bool;  # Trying again may help, whatever the code.
}
