# The schemas that others commonly import, so that the program has them wherever it is installed.
@0xb1f7d3590c68e42a;
$import "/capnp/c++.capnp".namespace("program::imports");

const rpc :Text = embed "/rpcenv/rpc.capnp";
const cxx :Text = embed "/capnp/c++.capnp";
const json :Text = embed "/capnp/compat/json.capnp";
const persistent :Text = embed "/capnp/persistent.capnp";
const schema :Text = embed "/capnp/schema.capnp";
const stream :Text = embed "/capnp/stream.capnp";
