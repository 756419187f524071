"""Calling a kernel: binding arguments, dispatch, PyTorch, and reading locks and wheels."""
