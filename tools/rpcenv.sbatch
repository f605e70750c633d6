#!/usr/bin/env bash
# A driver on the first node, and an executor on each. `rpcenv` must be on the path of all of them.
# usage: sbatch --nodes N --cpus-per-task C rpcenv.sbatch --tasks FILE [DRIVER FLAG...]
#SBATCH --job-name=rpcenv
#SBATCH --ntasks-per-node=1
#SBATCH --open-mode=append
#SBATCH --no-kill
set -euo pipefail

# Made here, and not before sbatch, so that Slurm does not store it with the job.
RPCENV_SECRET=$(rpcenv secret)
export RPCENV_SECRET

# A job that is requeued goes on from its log, and adds to its output. So it needs a log, even if it was given none.
own_log=
if [[ " $* " != *' --joblog'[\ =]* ]]; then
  own_log=rpcenv-$SLURM_JOB_ID.joblog
  set -- "$@" --joblog "$own_log"
fi
if ((${SLURM_RESTART_COUNT:-0} > 0)); then
  set -- "$@" --resume
elif [[ -n $own_log && -s /dev/stdout ]]; then
  echo 'rpcenv.sbatch: the output file is not empty, and this job adds to it' >&2
fi

runs() { kill -0 "$@" 2>/dev/null; }
pause() { sleep 0.2 || true; } # A signal may end it.

# Once only, since a second signal makes the driver give up the results that it has yet to print.
driver='' is_stopping=''
stop_driver() {
  [[ -n $is_stopping ]] || kill "$driver" 2>/dev/null || true
  is_stopping=yes
}

folder=$(mktemp -d)
trap 'rm -rf "$folder"; jobs -p | xargs -r kill 2>/dev/null || true' EXIT

# Many nodes take their own name for loopback, so it listens on every address.
rpcenv driver --host "${RPCENV_HOST:-$(hostname)}" --bind 0.0.0.0 --address-file "$folder/url" "$@" &
driver=$!
# The job ends when this script does, so it outlasts the driver.
trap stop_driver TERM
url=
while runs $driver && ! read -r url 2>/dev/null <"$folder/url"; do pause; done

if runs $driver && [[ -z $is_stopping ]]; then
  # A lost executor or node must not end the others. Not every cluster binds a job to its CPUs, so each is told its share.
  # Under `sbatch --export=NONE`, srun would pass on no variable, and so not the secret.
  # shellcheck disable=SC2016 # Each node expands it.
  srun --export=ALL --whole --no-kill --kill-on-bad-exit=0 --wait=0 \
    sh -c 'exec rpcenv executor --driver "$0" --cores "$SLURM_CPUS_ON_NODE"' "$url" &
  executors=$!
  while runs $driver && runs $executors; do pause; done
  # No other executor will come. And one that is late would wait for a driver that has gone.
  stop_driver
  for _ in {1..25}; do runs $executors && pause; done
fi
while runs $driver; do pause; done
wait $driver
[[ -z $own_log ]] || rm "$own_log"
