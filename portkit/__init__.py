"""Write a GPU kernel once for CUDA, HIP, SYCL and Triton, or port the CUDA you have."""
