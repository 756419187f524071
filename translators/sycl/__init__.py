"""CUDA to SYCL."""
