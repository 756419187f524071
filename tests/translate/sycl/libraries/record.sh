#!/bin/sh
# Writes NAME.expected for each NAME given, on an NVIDIA GPU. FLAGS tells nvcc where the libraries are.
# cuBLAS's own complaints about bad arguments are left out.
cd "$(dirname "$0")" || exit
build=$(mktemp -d)
for name; do
  { nvcc -std=c++17 -arch=native -w --extended-lambda -Ofc max "$name.cu" ${FLAGS:--lcublas -lcufft} -o "$build/$name" &&
    "$build/$name" >"$build/$name.txt" && grep -v '^ \*\* On entry' "$build/$name.txt" >"$name.expected" || echo "$name failed"; } &
done
wait
rm -r "$build"
