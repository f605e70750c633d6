#!/usr/bin/env bash
# Builds the tracing example with conda-forge's opentelemetry-cpp, and checks that three processes' spans form one tree.
# usage: tracing.sh BUILD_FOLDER
set -euo pipefail

name=tracing
otel=$(dirname "$1")/opentelemetry
export PKG_CONFIG_PATH=$1/meson-uninstalled
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"

command -v micromamba >/dev/null || fail 'it needs micromamba on the path'
[[ -d $otel/include/opentelemetry ]] || quietly micromamba create -y -p "$otel" -c conda-forge libopentelemetry-cpp
# Only its own headers and libraries, so that all else stays the system's.
mkdir include
ln -s "$otel/include/opentelemetry" include/
read -ra cflags < <(pkg-config --cflags rpcenv)
read -ra libraries < <(pkg-config --libs rpcenv)
cflags+=(-std=c++20 -isystem include)
example=$source/tools/examples/tracing.cc
quietly clang-tidy-14 --quiet "$example" -- "${cflags[@]}"
quietly g++ "${cflags[@]}" -Wall -Wextra -Werror "$example" "${libraries[@]}" \
  "$otel"/lib/libopentelemetry_{trace,resources,common,exporter_ostream_span}.so "$otel/lib/libstdc++.so" -Wl,-rpath,"$otel/lib" -o tracing

mkfifo input
exec 3<>input
start store sh -c 'exec ./tracing store <input' 3>&-
await has_lines store.out 1
# shellcheck disable=SC2016 # The inner shell expands it.
start front sh -c 'exec ./tracing front "$(cat store.out)" <input' 3>&-
await has_lines front.out 1
[[ $(./tracing client "$(<front.out)" 2>client.log) == value ]] || fail 'the request fails'
exec 3>&-
wait "${started[@]}"

# The way from the root to each span.
paths=$(awk -F ' *: ' '
  $1 == "  name" { name = $2 }
  $1 == "  trace_id" { trace = $2 }
  $1 == "  span_id" { span = trace $2; names[span] = name }
  $1 == "  parent_span_id" { parents[span] = trace $2 }
  END { for (span in parents) { path = names[span]; for (up = parents[span]; up in parents; up = parents[up]) path = names[up] "/" path; print path } }
' client.log front.log store.log | sort)
front=ask-front/serve-front
[[ $paths == "$(printf '%s\n' ask-front $front $front/ask-store{,,/serve-store,/serve-store})" ]] || fail "the spans form this: $paths"
echo 'tracing: ok' >&2
