#!/usr/bin/env bash
# Builds release 0.1.0 from git history. Its program must talk to this one, and its examples must work with this library.
# usage: first_release.sh BUILD_FOLDER
set -euo pipefail

name=first-release
new=$1/tools/rpcenv
export PKG_CONFIG_PATH=$1/meson-uninstalled
# shellcheck source=tests/tools/scenario.sh
source "$(dirname "$0")/scenario.sh"

git -C "$source" archive 590ae63 | tar -x --one-top-level=old
quietly meson setup old/build/release old -Dtests=disabled -Dwerror=true
quietly ninja -C old/build/release -j "$(nproc)" tools/rpcenv
old=$PWD/old/build/release/tools/rpcenv

# The files make large replies from several threads, and the output makes large requests.
head -c 5000000 /dev/urandom >shipped
# shellcheck disable=SC2016 # The tasks expand it.
printf '%s\n' 'cksum < "$RPCENV_FILES/shipped"' 'seq 500000' 'echo last' >tasks
{ cksum <shipped && seq 500000 && echo last; } >expected

# job DRIVER EXECUTOR
job() {
  rm -f url
  local shell=()
  [[ $1 != ./new-* ]] || shell=(--shell sh)
  start driver "$1" driver --tasks tasks --files shipped --address-file url "${shell[@]}"
  local driver=$!
  await test -e url
  for command in ping ls stats; do quietly "$2" $command "$(<url)"; done
  "$2" get "$(<url)/files/shipped" | cmp - shipped || fail "$2 cannot fetch from $1"
  quietly timeout 60 "$2" executor --driver "$(<url)"
  wait $driver || fail "$1 fails with the executor $2"
  cmp driver.out expected || fail "$1 gives the wrong output with the executor $2"
}
printf 'a secret with a \0 in it\n' >secret
# Release 0.1.0 has no secret of its user's, and knows no other shell than sh.
# shellcheck disable=SC2016 # The wrapper expands it.
printf '#!/bin/sh\nexec "%s" "$@" --insecure\n' "$new" >new-open
chmod +x new-open
job "$old" ./new-open
job ./new-open "$old"
for release in old new; do
  # shellcheck disable=SC2016 # The wrapper expands it.
  printf '#!/bin/sh\nexec "%s" "$@" --conf spark.authenticate.secret.file=secret\n' "${!release}" >$release-secured
  chmod +x $release-secured
done
job ./old-secured ./new-secured
job ./new-secured ./old-secured

# An executor of 0.1.0 gives its tasks their numbers too, and is turned away from a job that needs another shell.
# shellcheck disable=SC2016 # The task expands it.
echo 'echo "$RPCENV_TASK"' >numbered
for shell in sh bash; do
  rm url
  start "$shell" ./new-open driver --tasks numbered --shell $shell --address-file url
  await test -e url
  "$old" executor --driver "$(<url)" 2>executor.log || true
done
await grep -qx 1 sh.out
grep -q 'needs --shell bash' executor.log || fail 'an executor of 0.1.0 is not told why it is turned away'

# Towards 0.1.0 headers are left out, and a stream fails at once.
read -ra flags < <(pkg-config --cflags --libs rpcenv libglog)
quietly g++ -std=c++20 -xc++ - -xnone "${flags[@]}" -o streamer <<'END'
#include <rpcenv/rpcenv.h>
int main(int, char** argv) {
  rpcenv::RpcEnv env({.client_mode = true});
  const auto options = rpcenv::AskOptions().header("user", "ada");
  const auto ref = env.setup_endpoint_ref(rpcenv::RpcAddress::parse(argv[1]), "CoarseGrainedScheduler", options);
  try {
    ref.open_stream(rpcenv::make_bytes("any", ""), options).read_sync();
  } catch (const rpcenv::RpcError& error) {
    std::puts(error.what());
  }
}
END
rm url
start driver "$old" driver --tasks tasks --address-file url
await test -e url
./streamer "$(<url)" | grep -q 'runs rpcenv 0.1.0, which has no streams' || fail 'a stream to 0.1.0 does not name the release'

cd old/tools/examples
quietly capnp compile -oc++ -I "$source/serialization/include" registry.capnp word_count.capnp
example() {
  quietly g++ -std=c++20 "$1.cc" "$1".capnp.c+[+] "${flags[@]}" -o "$1"
  [[ $("./$1" "${@:3}" 2>/dev/null | xargs) == "$2" ]] || fail "the example $1 gives the wrong output"
}
shopt -s nullglob
echo 'b a b' >text
example hello 'Hello, world!'
example registry 'task 1 of app-1'
example coroutine_service 'toast, order 1 no stew closed: endpoint_stopped'
example word_count '1 a 2 b' text 2
echo 'first-release: ok' >&2
