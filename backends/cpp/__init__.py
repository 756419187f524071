"""What CUDA, HIP and SYCL share: emitting the thread IR as C++, and running its launch plan."""
