# Puts the live page into the library.
@0xe17c4a90b3d5f682;
$import "/capnp/c++.capnp".namespace("rpcenv::detail");

const statusPage :Text = embed "page.html";
