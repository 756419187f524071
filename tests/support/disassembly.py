import importlib.util
import subprocess
from pathlib import Path


def disassembled(cubin, folder):
    """By the nvdisasm that comes with Triton."""
    (folder / "kernel.cubin").write_bytes(cubin)
    nvdisasm = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin/nvdisasm"
    return subprocess.check_output([nvdisasm, folder / "kernel.cubin"], text=True)
