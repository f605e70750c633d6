#!/usr/bin/env bash
# Runs tools/demo, and checks what it prints.
set -euo pipefail
name=demo
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"

{ "$source/tools/demo" >output; } 2>&1 | tee demo.log >&2 || fail 'it fails'
cat output
diff - output <<END || fail 'the results are wrong'
78498 primes from 1 to 1000000
70435 primes from 1000001 to 2000000
67883 primes from 2000001 to 3000000
66330 primes from 3000001 to 4000000
65367 primes from 4000001 to 5000000
64336 primes from 5000001 to 6000000
63799 primes from 6000001 to 7000000
63129 primes from 7000001 to 8000000
62712 primes from 8000001 to 9000000
62090 primes from 9000001 to 10000000
END
grep -q '^rpcenv: 10 tasks ran on 2 executors' demo.log || fail 'the job did not run on two executors'
echo 'demo: ok' >&2
