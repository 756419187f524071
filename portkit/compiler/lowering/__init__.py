"""From tiles to threads: one lowering to the scheduled IR that CUDA, HIP and SYCL are all spelled from."""
