"""Emits analysed kernels in the spec language."""
