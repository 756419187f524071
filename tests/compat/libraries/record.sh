#!/bin/sh
# Writes random.expected from NVIDIA's header, which the folder $1 holds. It needs nvcc, and no GPU.
set -e
cd "$(dirname "$0")"
program=$(mktemp)
nvcc -w -DON_HOST -I"$1" random.cu -o "$program"
"$program" >random.expected
rm "$program"
