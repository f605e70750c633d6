# shellcheck shell=bash disable=SC2034,SC2154 # The scripts that source this use `source` and set `name`.
# What the scripts beside it share. It moves to a folder that is removed at exit, after all that was started is killed.
source=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
started=()
cd "$work" || exit

clean_up() {
  { kill -KILL "${started[@]}" && wait "${started[@]}"; } 2>/dev/null || true
  rm -rf "$work"
}
trap clean_up EXIT

fail() {
  echo "$name: $1" >&2
  tail -n 20 "$work"/*.log >&2
  exit 1
}

quietly() { "$@" >"$work/last.log" 2>&1 || fail "$* failed"; }

# start NAME COMMAND... leaves the process's id in $!.
start() {
  "${@:2}" >"$1.out" 2>"$1.log" &
  started+=($!)
}

await() {
  for _ in $(seq 600); do "$@" && return; sleep 0.1; done
  fail "still not true: $*"
}

has_lines() { [[ -f $1 && $(wc -l <"$1") -ge $2 ]]; }
has_ended() { ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"; }

# start_sshd NAME ADDRESS [COMMAND...] runs sshd through that command, and makes a bin/ssh that can log in to it. They
# have keys and settings of their own, so that nobody's ~/.ssh is read or changed.
start_sshd() {
  local key
  mkdir -p bin /run/sshd
  for key in host_key user_key; do [[ -e $key ]] || ssh-keygen -q -t ed25519 -N '' -f $key; done
  echo "* $(<host_key.pub)" >known_hosts
  printf '#!/bin/sh\nexec /usr/bin/ssh -F none -i %q -o UserKnownHostsFile=%q "$@"\n' "$work"/{user_key,known_hosts} >bin/ssh
  chmod +x bin/ssh
  start "$1" "${@:3}" /usr/sbin/sshd -D -e -f /dev/null -h "$work/host_key" -o "ListenAddress=$2" -o UsePAM=yes -o StrictModes=no \
    -o "AuthorizedKeysFile=$work/user_key.pub" -o "SetEnv=PATH=$PATH HOME=$work"
  await grep -q listening "$1.log"
}

# join_hosts HOST... makes a network namespace for each, at 10.77.0.1 and on. `on HOST COMMAND...` runs a command there.
join_hosts() {
  local host number=2
  hosts=("$@")
  trap 'clean_up; for host in "${hosts[@]}"; do ip netns delete "rpcenv-$$-$host"; done' EXIT
  for host; do ip netns add "rpcenv-$$-$host" && on "$host" ip link set lo up; done
  on "$1" ip link add hub type bridge
  on "$1" ip address add 10.77.0.1/24 dev hub
  on "$1" ip link set hub up
  for host in "${@:2}"; do
    on "$1" ip link add "to-$host" type veth peer name uplink netns "rpcenv-$$-$host"
    on "$1" ip link set "to-$host" master hub up
    on "$host" ip address add "10.77.0.$((number++))/24" dev uplink
    on "$host" ip link set uplink up
  done
}
on() { ip netns exec "rpcenv-$$-$1" "${@:2}"; }

# These cut a host off, and let it back.
partition() {
  on "$1" nft -f - <<<'table inet cut {
    chain in { type filter hook input priority 0; policy drop; }
    chain out { type filter hook output priority 0; policy drop; }
  }'
}
heal() { on "$1" nft delete table inet cut; }

# block PAGE LANGUAGE [N] prints the page's Nth block of code in that language, by default the first.
block() {
  awk -v fence="\`\`\`$2" -v wanted="${3:-1}" '/^```/ { is_inside = $0 == fence && ++seen == wanted; next } is_inside' "$source/$1" |
    grep '' || fail "$1 has no block number ${3:-1} in $2"
}
