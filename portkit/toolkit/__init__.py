"""A stand-in for the CUDA toolkit, with which an unmodified CUDA project builds as HIP or SYCL."""
