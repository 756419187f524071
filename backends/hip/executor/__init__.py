"""Runs HIP on the CPU: AMD's headers and LLVM's optimiser compile it for the GPU, and that IR is retargeted."""

from portkit.backends.hip.executor.device import open_device

__all__ = ["open_device"]
