#!/usr/bin/env bash
# The word count example on 100 MB of Boost's headers.
# usage: word_count.sh PATH/TO/word_count
set -euo pipefail
name=word_count
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"

find /usr/include/boost/ -type f -exec cat {} + >text
truncate --size '<100000000' text
[[ $(stat -c %s text) == 100000000 ]] || fail 'the text is too short'
export LC_ALL=C
"$1" text 4 >counts 2>count.log || fail 'it failed'
tr -cs A-Za-z '\n' <text | grep . | sort | uniq -c | cmp - counts || fail 'the counts differ'
echo 'word_count: ok' >&2
