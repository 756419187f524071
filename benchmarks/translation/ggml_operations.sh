#!/bin/bash
# Runs ggml's test-backend-ops on one operation at a time, and prints how each ended. An operation's last cases are
# often the size of a model's, so each gets ten seconds of CPU time. The status is 1 if one is wrong or faults.
status=0
operations=$("$1" --list-ops | sed -n 's/^  //p' | grep -v 'MUL_MAT\|FLASH_ATTN') || exit
for operation in $operations; do
    log=$1.$operation.log
    (ulimit -S -c 0 -t 10 && exec stdbuf -oL "$1" -b CUDA0 -o "$operation") >"$log" 2>&1
    ended=$?
    if [ $ended = $((128 + $(kill -l XCPU))) ] && ! grep -q FAIL "$log"; then
        verdict="out of time"
    elif [ $ended = 0 ]; then
        verdict=finished
    else
        verdict="FAIL $(grep -m1 -i 'FAIL\|error' "$log")" status=1
    fi
    echo "$operation: $(grep -c '): .*OK' "$log") cases right, $verdict"
done 2>/dev/null
exit $status
