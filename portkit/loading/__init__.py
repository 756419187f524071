"""Finds the kernels that a command names: in files, in modules, in the library and in installed wheels."""
