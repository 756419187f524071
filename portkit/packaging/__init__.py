"""Wheels that hold compiled kernels: building them, and serving calls from them."""
