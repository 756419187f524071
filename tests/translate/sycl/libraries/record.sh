#!/bin/sh
# Writes NAME.expected for each NAME given, on an NVIDIA GPU. FLAGS tells nvcc where the libraries are.
cd "$(dirname "$0")" || exit
build=$(mktemp -d)
for name; do
  { nvcc -std=c++17 -arch=native -w --extended-lambda -Ofc max "$name.cu" ${FLAGS:--lcublas -lcufft} -o "$build/$name" &&
    "$build/$name" >"$name.expected" || echo "$name failed"; } &
done
wait
rm -r "$build"
