#!/usr/bin/env bash
# A job across three network namespaces, through one short partition and one long one. Needs root.
# usage: partitions.sh PATH/TO/rpcenv
set -euo pipefail

rpcenv=$1
name=partitions
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"
export HOME=$work # For the secret that the program makes there.

# start_on HOST NAME ARGUMENT...
start_on() { EXECUTOR=$2 start "$2" ip netns exec "rpcenv-$$-$1" "$rpcenv" "${@:3}" --conf spark.rpc.livenessTimeout=6s; }

join_hosts driver a b

# Each pair of tasks waits for its own file, so the test knows what runs during each partition.
for task in 1 2 3 4; do
  echo "echo $task \$EXECUTOR >> runs; until [ -e go-$(((task + 1) / 2)) ]; do sleep 0.05; done; echo $task"
done >tasks
RPCENV_SECRET=$("$rpcenv" secret)
export RPCENV_SECRET
url=spark://10.77.0.1:7077
start_on driver driver driver --tasks tasks --host 10.77.0.1 --port 7077
driver=$!
start_on a first executor --driver $url --cores 1
first=$!
start_on b other executor --driver $url --cores 1
other=$!
await has_lines runs 2

partition a
touch go-1
sleep 1.5
heal a
await has_lines runs 4
[[ $(cut -d' ' -f1 runs | sort | xargs) == '1 2 3 4' ]] || fail 'a task ran again after the short partition'
[[ $(grep -c first runs) == 2 ]] || fail 'the executor did not outlast the short partition'

partition a
await has_ended $first
wait $first && fail 'the executor that was cut off exited with 0'
grep -q livenessTimeout first.log || fail 'the executor that was cut off does not say why'
heal a
start_on a second executor --driver $url --cores 1
second=$!
await grep -q second runs
touch go-2
await has_ended $driver
for process in $driver $other $second; do wait "$process" || fail 'a process failed'; done
[[ $(xargs <driver.out) == '1 2 3 4' && $(wc -l <runs) == 5 ]] || fail 'the output is wrong'
echo 'partitions: ok' >&2
