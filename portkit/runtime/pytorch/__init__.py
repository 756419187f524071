"""Kernels as PyTorch operators. This package imports torch, so it is loaded only once a call needs it."""
