#!/usr/bin/env bash
# Workers over ssh in two network namespaces, whose driver, in a third, accepts no connection from them. Needs root.
# usage: firewall.sh PATH/TO/rpcenv
set -euo pipefail

name=firewall
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"
export RPCENV_SSH=$work/bin/ssh
word_count=$(dirname "$1")/examples/word_count
join_hosts driver a b
on driver nft -f - <<<'table inet closed {
  chain in { type filter hook input priority 0; iifname hub tcp flags == syn drop; }
}'
start_sshd sshd-a 10.77.0.2 ip netns exec "rpcenv-$$-a"
start_sshd sshd-b 10.77.0.3 ip netns exec "rpcenv-$$-b"

# Its workers stream to each other, through refs that the driver has forwarded.
on driver timeout 60 "$word_count" "$source/README.md" --ssh 10.77.0.{2,3,3} >counts 2>count.log || fail 'the word count fails'
"$word_count" "$source/README.md" 1 | cmp - counts || fail 'the word count is wrong'

for task in 1 2; do echo "echo \$PPID >> executors; until [ -e go ]; do sleep 0.05; done; echo $task; cat \$RPCENV_FILES/*"; done >tasks
echo shipped >file
RPCENV_SECRET=$("$1" secret) start driver ip netns exec "rpcenv-$$-driver" "$1" driver --tasks tasks --ssh 1/10.77.0.2,1/10.77.0.3 \
  --wd . --files file --host 10.77.0.1 --port 7077 --conf spark.rpc.livenessTimeout=3s
driver=$!
await has_lines executors 2
on a timeout 1 bash -c ': </dev/tcp/10.77.0.1/7077' && fail "the driver's port can be reached"

# The executor that is cut off ends by itself, and its task moves on.
for executor in $(<executors); do [[ $(ip netns identify "$executor") == *-a ]] && break; done
partition a
await has_ended "$executor"
await grep -q 'silent for 3s' driver.log
heal a
touch go
await has_ended $driver
wait $driver || fail 'the job fails'
[[ $(xargs <driver.out) == '1 shipped 2 shipped' ]] || fail 'the output is wrong'
for executor in $(<executors); do await has_ended "$executor"; done
echo 'firewall: ok' >&2
