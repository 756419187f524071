"""Runs the synchronisation of block IR with no GPU, to find deadlocks, and buffers used too early or too late."""
