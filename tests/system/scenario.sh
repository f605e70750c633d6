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

# block PAGE LANGUAGE [N] prints the page's Nth block of code in that language, by default the first.
block() {
  awk -v fence="\`\`\`$2" -v wanted="${3:-1}" '/^```/ { is_inside = $0 == fence && ++seen == wanted; next } is_inside' "$source/$1" |
    grep '' || fail "$1 has no block number ${3:-1} in $2"
}
