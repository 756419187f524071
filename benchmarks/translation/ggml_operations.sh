#!/bin/bash
# Runs ggml's test-backend-ops on all but the matrix products and attention. Cases the size of a model's are left out:
# those with a parameter of four digits, or with two of three digits side by side. A fault ends a run, and each start
# takes seconds, so eight operations share one. The status is 1 if a case is wrong or faults.
# SOLVE_TRI calls trsm, which the CPU executor lacks.
small='^(?!.*[=[,]\d{4})(?!.*\d{3},\d{3})'
operations=$("$1" --list-ops | sed -n 's/^  //p' | grep -v 'MUL_MAT\|FLASH_ATTN\|LIGHTNING_INDEXER\|SOLVE_TRI') || exit
status=0
rm -f "$1".*.log
for group in $(xargs -n 8 <<<"$operations" | tr ' ' ,); do
    log=$1.${group%%,*}.log
    if stdbuf -oL "$1" -b CUDA0 -o "$group" -p "$small" >"$log" 2>&1; then
        verdict=finished
    else
        verdict="FAIL $(grep -m1 -i 'FAIL\|error' "$log")" status=1
    fi
    echo "$group: $(grep -c '): .*OK' "$log") cases right, $verdict"
done
right=$(cat "$1".*.log | grep '): .*OK')
echo "$(wc -l <<<"$right") cases of $(cut -d'(' -f1 <<<"$right" | sort -u | wc -l) operations are right"
exit $status
