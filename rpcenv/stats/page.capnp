# Puts the live page into the library. The server puts the style and the scripts in their places, so it is one response.
@0xe17c4a90b3d5f682;
$import "/capnp/c++.capnp".namespace("rpcenv::detail");

const pageHtml :Text = embed "page/index.html";
const pageStyle :Text = embed "page/style.css";
const pageScripts :List(Text) = [
  embed "page/dom.js",
  embed "page/units.js",
  embed "page/charts.js",
  embed "page/tables.js",
  embed "page/main.js",
];
