"""CUDA to HIP."""
