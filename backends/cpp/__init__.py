"""What CUDA, HIP and SYCL share: emitting the scheduled IR as C++, and running its launch plan."""
