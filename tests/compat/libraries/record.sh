#!/bin/sh
# Writes NAME.expected for each NAME given, on an NVIDIA GPU. $NVIDIA is the `nvidia` folder of NVIDIA's Python wheels.
cd "$(dirname "$0")"
scratch=$(mktemp -d)
export LD_LIBRARY_PATH="$NVIDIA/cu13/lib:$NVIDIA/cudnn/lib:$LD_LIBRARY_PATH"
for name; do
  nvcc -w -arch=native -Xcompiler -idirafter,"$NVIDIA/cu13/include" -I"$NVIDIA/cudnn/include" "$name.cu" -o "$scratch/$name" \
    -L"$NVIDIA/cu13/lib" -L"$NVIDIA/cudnn/lib" -l:libcublas.so.13 -l:libcublasLt.so.13 -l:libcurand.so.10 \
    -l:libcufft.so.12 -l:libcusparse.so.12 -l:libcusolver.so.12 -l:libcudnn.so.9 -l:libnvrtc.so.13 \
    -l:libcuda.so.1 -l:libnvidia-ml.so.1 &&
    "$scratch/$name" >"$name.expected" || echo "$name failed with status $?" &
done
wait
rm -r "$scratch"
