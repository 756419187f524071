#!/bin/sh
# Records what the programs print on an NVIDIA GPU of compute capability 9.0, into tests/compat/recorded or the folder
# given. The programs are left in $BUILD; run one with any argument to see each thread's value.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
recorded=${1:-$here/recorded}
build=${BUILD:-$(mktemp -d)}
mkdir -p "$recorded" "$build"
cp "$here"/programs/* "$build"
for name in ptx_integers ptx_floats ptx_sets ptx_products; do
  python3 "$here/../support/ptx_programs.py" $name >"$build/$name.cu"
done
for source in "$build"/*.cu; do
  nvcc -std=c++17 -arch=sm_90 -w -o "${source%.cu}" "$source" &
done
wait
status=0
for source in "$build"/*.cu; do
  "${source%.cu}" >"$recorded/$(basename "$source" .cu).txt" || { echo "$source failed"; status=1; }
done
exit $status
