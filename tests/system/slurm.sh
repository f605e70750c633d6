#!/usr/bin/env bash
# Runs tools/rpcenv.sbatch and the command launcher on Slurm, in namespaces of its own, since its daemons listen everywhere.
# usage, as root: slurm.sh PATH/TO/rpcenv
set -euo pipefail
[[ ${2:-} == inside ]] || exec unshare --net --uts --mount "$0" "$1" inside

name=slurm
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"
script=$source/tools/rpcenv.sbatch
PATH=$(dirname "$1"):$PATH

# Where a job that inherits no PATH finds it.
mkdir bin
ln -s "$1" bin/rpcenv
mount --bind bin /usr/local/bin
hostname localhost
ip link set lo up
ip link add near type veth peer name far
ip address add 10.77.1.1/24 dev near
for link in near far; do ip link set $link up; done

nodes=(n1 n2 w1 w2 w3 w4)
mkdir state "${nodes[@]}"
chmod 755 .
export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.sock,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/%n
SlurmctldPidFile=$PWD/controller.pid
SlurmdPidFile=$PWD/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=1
PartitionName=narrow Nodes=n1,n2 Default=YES State=UP
SlurmdParameters=config_overrides
$(for i in 1 2 3 4; do echo "NodeName=w$i NodeHostname=localhost NodeAddr=127.0.0.1 Port=1701$i CPUs=16"; done)
PartitionName=wide Nodes=w[1-4] State=UP
END
mungekey --keyfile munge.key
start munge munged -F -f --key-file munge.key --socket "$PWD/munge.sock" --pid-file munge.pid --seed-file munge.seed
await test -S munge.sock
start controller slurmctld -D
for node in "${nodes[@]}"; do start "$node" slurmd -D -N "$node"; done
nodes_are_idle() { [[ $(sinfo -h -t idle -o %D 2>/dev/null) == "${#nodes[@]}" ]]; }
await nodes_are_idle

# The command of docs/deploying.md. No task ends before all 64 slots have one.
cp "$script" .
touch begun
for task in {1..64}; do echo "echo >> begun; until [ \$(wc -l < begun) = 64 ]; do sleep 0.5; done; echo $task"; done >tasks.txt
SBATCH_PARTITION=wide SBATCH_WAIT=1 quietly timeout 120 bash -ec "$(block docs/deploying.md sh 2)"
seq 64 | cmp - results.txt || fail 'the documented job gives the wrong output'

# Workers that srun starts. Even those that never join end with their driver.
word_count=$(dirname "$1")/examples/word_count
timeout 120 "$word_count" "$source/README.md" --command 2 srun -N1 -n1 >counts 2>count.log || fail 'the workers under srun fail'
"$word_count" "$source/README.md" 1 | cmp - counts || fail 'the workers under srun count wrongly'
await nodes_are_idle
echo "echo \$\$ >> under-srun; sleep 300" >blocked
start workers "$word_count" "$source/README.md" --command 2 srun -N1 -n1 sh blocked
await has_lines under-srun 2
{ kill -KILL $! && wait $!; } 2>/dev/null || true
for process in $(<under-srun); do await has_ended "$process"; done
await nodes_are_idle

# Neither task ends before the other has begun, and a node has one slot.
for task in 1 2; do
  echo "echo \$SLURMD_NODENAME >> nodes; until [ \$(wc -l < nodes) = 2 ]; do sleep 0.1; done; echo $task \$RPCENV_SECRET"
done >tasks
for export in ALL NONE; do
  rm -f nodes job.out
  timeout 120 sbatch --quiet --wait --export=$export --nodes 2 --output job.out --error job.log "$script" --tasks tasks >/dev/null ||
    fail "the job failed with --export=$export"
  [[ $(xargs <job.out) == '1 2' && $(sort nodes | xargs) == 'n1 n2' ]] || fail 'the output is wrong'
done

# shellcheck disable=SC2016 # The tasks expand it.
printf 'sleep 300 & echo $! $$ $PPID >> pids; wait\n%.0s' 1 2 >tasks
job=$(sbatch --parsable --nodes 2 --output job.out --error job.log "$script" --tasks tasks)
await has_lines pids 2
job_has_gone() { [[ -z $(pgrep --ns $$ --nslist net 'rpcenv|srun|^sh' --runstates R,S,D,T) ]]; }
job_has_gone && fail 'its processes cannot be seen'
scancel "$job"
await job_has_gone
for process in $(<pids); do await has_ended "$process"; done
await nodes_are_idle
state_is() { [[ $(scontrol show job "$job") == *"JobState=$1"* ]]; }
submit() {
  rm -f job.out begun go
  job=$(sbatch --parsable --nodes 2 --output job.out --error job.log "$script" --tasks tasks)
}
expect_all_results() {
  await state_is COMPLETED
  [[ $(sort -n job.out | xargs) == '1 2 3 4 5 6' ]] || fail "after $1 the output is: $(xargs <job.out)"
}

# Tasks 2 to 4 end behind the first, so only a driver that is let finish prints them before the requeue.
for task in {1..6}; do
  ((task == 1 || task > 4)) && printf 'echo >> begun; until [ -e go ]; do sleep 0.1; done; '
  echo "echo $task"
done >tasks
submit
await has_lines begun 2
scontrol requeue "$job"
await state_is PENDING
[[ $(xargs <job.out) == '2 3 4' ]] || fail "the driver has not printed its results on SIGTERM: $(xargs <job.out)"
touch go
scontrol update JobId="$job" StartTime=now
expect_all_results 'a requeue'
[[ ! -e rpcenv-$job.joblog ]] || fail 'the job has left its log behind'
await nodes_are_idle

submit
await has_lines begun 2
scontrol update NodeName=n2 State=DOWN Reason=test
touch go
expect_all_results 'the failure of a node'
[[ $(scontrol show job "$job") == *Restarts=0* ]] || fail 'the failure of a node has restarted the job'
echo 'slurm: ok' >&2
