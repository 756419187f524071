"""Launches the kernels of a HIP source on the CPU executor, with NumPy arrays for arguments."""

import numpy as np

from portkit.backends.device import Entry
from portkit.backends.hip.executor import open_device

PREAMBLE = """#include <hip/hip_runtime.h>
#define KERNEL extern "C" __global__ void
#define TID int(threadIdx.x)
"""


def launch(source, name, *arguments, arch="gfx942", blocks=1, threads=64, shared_bytes=0, is_ir=False):
    """Arrays are updated in place. A Python int is passed as an `int`, and a np.uint64 as a pointer."""
    device = open_device(arch)
    codes = tuple("i" if isinstance(argument, int) else "P" for argument in arguments)
    load = device.load_ir if is_ir else device.load
    (function,) = load(source, arch, [Entry(name, codes, threads, shared_bytes)])
    arrays = {at: each for at, each in enumerate(arguments) if isinstance(each, np.ndarray)}
    addresses = {at: device.allocate(array.nbytes) for at, array in arrays.items()}
    try:
        for at, array in arrays.items():
            device.upload(addresses[at], array.ctypes.data, array.nbytes)
        function(blocks, [addresses.get(at) or int(each) for at, each in enumerate(arguments)], 0)
        for at, array in arrays.items():
            device.download(array.ctypes.data, addresses[at], array.nbytes)
    finally:
        for address in addresses.values():
            device.free(address)
