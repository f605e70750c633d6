#!/usr/bin/env bash
# Prometheus scrapes a live job, and Chromium watches a job and an env get into trouble. Both would call out, so they run
# in a network namespace of their own. Screenshots of the page are left in FOLDER.
# usage, as root: monitoring.sh BUILD_FOLDER FOLDER
set -euo pipefail
[[ ${3:-} == inside ]] || exec unshare --net "$0" "$1" "$2" inside

name=monitoring
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"
export HOME=$work # For the secret that the program makes there.
ip link set lo up

# One ask to join the group and two to join the job, and then a status for each task that has ended.
printf 'true\n%.0s' {1..25} >tasks
echo 'sleep 300' >>tasks
start driver "$1/tools/rpcenv" driver --tasks tasks --local-executors 1 --conf spark.rpc.status.port=4040
echo '{global: {scrape_interval: 1s}, scrape_configs: [{job_name: job, static_configs: [{targets: ["127.0.0.1:4040"]}]}]}' >prometheus.yml
start prometheus prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:9090
gives() { [[ $(promtool query instant http://127.0.0.1:9090 "$1" 2>&1) == *"=> $2 @"* ]]; }
await gives 'rpcenv_endpoint_sends_total{endpoint="CoarseGrainedScheduler"}' 25
await gives 'rpcenv_endpoint_figure{figure="done"}' 25
await gives 'sum(rpcenv_endpoint_asks_total)' 3
curl -sSf http://127.0.0.1:4040/metrics | promtool check metrics || fail 'promtool finds fault with the metrics'

/usr/bin/python3 -B "$source/tests/system/status_page.py" "$1" "$2" || fail 'the page is wrong'
echo 'monitoring: ok' >&2
