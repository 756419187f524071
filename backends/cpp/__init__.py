"""What CUDA, HIP and SYCL share: spelling the scheduled IR as C++, and running its launch plan."""
