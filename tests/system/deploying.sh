#!/usr/bin/env bash
# Runs the commands of the README and docs/deploying.md that span hosts. They listen on every address and name hosts, so
# they run in namespaces of their own, where each of those names is loopback.
# usage, as root: deploying.sh PATH/TO/rpcenv
set -euo pipefail
[[ ${2:-} == inside ]] || exec unshare --net --mount --pid --fork --mount-proc "$0" "$1" inside

name=deploying
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"
export HOME=$work # For the secret that the program makes there.
PATH=$work/bin:$(dirname "$1"):$PATH
ip link set lo up
echo '127.0.0.1 localhost first.example first second third docker-host' >hosts
mount --bind hosts /etc/hosts
mount -t tmpfs tmpfs /run
mkdir /run/secrets

# succeeds WHAT PROCESS...
succeeds() {
  local process
  for process in "${@:2}"; do
    await has_ended "$process"
    wait "$process" || fail "$1 fails"
  done
}

printf 'echo %s\n' one two >tasks.txt
start first bash -ec "$(block docs/deploying.md sh 3 | sed '/^$/q')"
driver=$!
await test -s secret
start second bash -ec "$(block docs/deploying.md sh 3 | sed '1,/^$/d')"
succeeds 'the job that is started by hand' $driver $!
[[ $(xargs <first.out) == 'one two' ]] || fail 'the job that is started by hand gives the wrong output'
[[ $(stat -c %a secret) == 600 ]] || fail 'others can read its secret'

# A relay stands for the container's published port.
cp secret /run/secrets/rpcenv
start container bash -ec "$(block docs/deploying.md sh 4) --address-file url"
driver=$!
start relay socat TCP4-LISTEN:17077,fork TCP4:127.0.0.1:7077
await test -e url
[[ $(<url) == spark://docker-host:17077 ]] || fail "the container advertises $(<url)"
RPCENV_SECRET=$(<secret) start executor rpcenv executor --driver "$(<url)"
succeeds "the container's job" $driver $!
[[ $(xargs <container.out) == 'one two' ]] || fail "the container's job gives the wrong output"

start_sshd sshd 127.0.0.1
start readme bash -ec "$(block README.md sh 2)"
succeeds "the README's job" $!
[[ $(xargs <readme.out) == 'one two' ]] || fail "the README's job gives the wrong output"

mkdir /run/data
# No task ends before each of the 2 + 8 slots has one.
for task in {1..10}; do
  echo "echo >> begun; until [ \$(wc -l < begun) = 10 ]; do sleep 0.1; done; echo $task \$MODEL \$PWD"
done >tasks.txt
MODEL=small start ssh bash -ec "$(block docs/deploying.md sh | sed 's|/data|/run/data|; s/ada@/root@/') --cores 2"
succeeds 'the job over ssh' $!
seq -f '%g small /run/data' 10 | cmp - ssh.out || fail 'the job over ssh gives the wrong output'
echo 'deploying: ok' >&2
