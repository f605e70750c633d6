#!/usr/bin/env bash
# A driver on the first node, and an executor on each. `rpcenv` must be on the path of all of them.
# usage: sbatch --nodes N --cpus-per-task C rpcenv.sbatch --tasks FILE [DRIVER FLAG...]
#SBATCH --job-name=rpcenv
#SBATCH --ntasks-per-node=1
set -euo pipefail

# Made here, and not before sbatch, so that Slurm does not store it with the job.
RPCENV_SECRET=$(rpcenv secret)
export RPCENV_SECRET

runs() { kill -0 "$@" 2>/dev/null; }
folder=$(mktemp -d)
trap 'rm -rf "$folder"; jobs -p | xargs -r kill 2>/dev/null || true' EXIT

# Many nodes take their own name for loopback, so it listens on every address.
rpcenv driver --host "${RPCENV_HOST:-$(hostname)}" --bind 0.0.0.0 --address-file "$folder/url" "$@" &
driver=$!
while runs $driver && [[ ! -e $folder/url ]]; do sleep 0.1; done

if runs $driver; then
  # A lost executor must not end the others. Not every cluster binds a job to its CPUs, so each is told its share.
  # Under `sbatch --export=NONE`, srun would pass on no variable, and so not the secret.
  # shellcheck disable=SC2016 # Each node expands it.
  srun --export=ALL --whole --kill-on-bad-exit=0 --wait=0 \
    sh -c 'exec rpcenv executor --driver "$0" --cores "$SLURM_CPUS_ON_NODE"' "$(<"$folder/url")" &
  executors=$!
  while runs $driver && runs $executors; do sleep 0.2; done
  # No other executor will come. And one that is late would wait for a driver that has gone.
  kill $driver 2>/dev/null || true
  for _ in {1..25}; do runs $executors && sleep 0.2; done
fi
wait $driver
