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
mkdir bin /run/sshd /run/secrets

# succeeds WHAT PROCESS...
succeeds() {
  local process
  for process in "${@:2}"; do
    await has_ended "$process"
    wait "$process" || fail "$1 fails"
  done
}

printf 'echo %s\n' one two >tasks.txt
start first bash -ec "$(block README.md sh 2 | sed '/^$/q')"
driver=$!
await test -s secret
start second bash -ec "$(block README.md sh 2 | sed '1,/^$/d')"
succeeds "the README's job" $driver $!
[[ $(xargs <first.out) == 'one two' ]] || fail "the README's job gives the wrong output"
[[ $(stat -c %a secret) == 600 ]] || fail "others can read the README's secret"

# A relay stands for the container's published port.
cp secret /run/secrets/rpcenv
start container bash -ec "$(block docs/deploying.md sh 3) --address-file url"
driver=$!
start relay socat TCP4-LISTEN:17077,fork TCP4:127.0.0.1:7077
await test -e url
[[ $(<url) == spark://docker-host:17077 ]] || fail "the container advertises $(<url)"
RPCENV_SECRET=$(<secret) start executor rpcenv executor --driver "$(<url)"
succeeds "the container's job" $driver $!
[[ $(xargs <container.out) == 'one two' ]] || fail "the container's job gives the wrong output"

# sshd and ssh get keys and settings of their own, so that nobody's ~/.ssh is read or changed.
for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
echo "* $(<host_key.pub)" >known_hosts
start sshd /usr/sbin/sshd -D -e -f /dev/null -h "$work/host_key" -o ListenAddress=127.0.0.1 -o UsePAM=yes -o StrictModes=no \
  -o "AuthorizedKeysFile=$work/user_key.pub" -o "SetEnv=PATH=$PATH HOME=$work"
printf '#!/bin/sh\nexec /usr/bin/ssh -F none -i %q -o UserKnownHostsFile=%q -o BatchMode=yes "$@"\n' "$work"/{user_key,known_hosts} >bin/ssh
chmod +x bin/ssh
await grep -q listening sshd.log
# There are more tasks than one executor has slots, and none ends before both executors have one.
for task in $(seq 0 "$(nproc)"); do
  echo "cd $work; echo \$PPID >> executors; until [ \$(sort -u executors | wc -l) = 2 ]; do sleep 0.1; done; echo $task"
done >tasks.txt
start ssh bash -ec "$(block docs/deploying.md sh 2); wait"
succeeds 'the job over ssh' $!
seq 0 "$(nproc)" | cmp - ssh.out || fail 'the job over ssh gives the wrong output'
echo 'deploying: ok' >&2
