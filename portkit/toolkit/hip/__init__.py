"""The stand-in toolkit for AMD GPUs, and for the CPU executor."""
