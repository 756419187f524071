"""Ports existing CUDA source to other targets."""
