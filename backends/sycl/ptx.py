"""Runs SYCL kernels on an NVIDIA GPU. DPC++ compiles them to PTX, and CUDA's driver launches that."""

import functools
import importlib
import importlib.util
import re
from collections.abc import Sequence
from dataclasses import replace

from portkit.backends.cuda.device import CudaDevice, started_driver
from portkit.backends.device import Entry, Function
from portkit.backends.protocol import Place
from portkit.backends.toolchains import nvidia, sycl


class PtxDevice(CudaDevice):
    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        """The source is portable, so it is compiled for this GPU whatever `arch` it was planned for."""
        compiled = list(map(_as_compiled, entries))
        functions = self.load_binary(with_launch_bounds(sycl.require().ptx(source, self.arch), compiled), compiled)
        return [
            _with_local_memory(function) if entry.shared_bytes else function
            for entry, function in zip(entries, functions, strict=True)
        ]


def with_launch_bounds(ptx: bytes, entries: Sequence[Entry]) -> bytes:
    """DPC++ drops those of a free-function kernel. Without them, a large block may not find registers enough."""
    for entry in entries:
        head = rb"\.entry %s\([^)]*\)" % entry.name.encode()
        ptx = re.sub(head + rb"(?=\s*\{)", rb"\g<0>\n.maxntid %d" % entry.threads, ptx, count=1)
    return ptx


def _as_compiled(entry: Entry) -> Entry:
    """`work_group_memory` becomes its offset in the dynamic shared memory."""
    offset = ("i",) if entry.shared_bytes else ()
    return replace(entry, name=sycl.KERNEL_PREFIX + entry.name, parameters=entry.parameters + offset)


def _with_local_memory(function: Function) -> Function:
    return lambda blocks, arguments, stream: function(blocks, [*arguments, 0], stream)


def usable_place() -> Place | None:
    """The NVIDIA GPU of torch, whose tensors alone reach one. Fails if there is one but a tool is missing."""
    if nvidia.driver_cuda() is None or not importlib.util.find_spec("torch"):
        return None
    torch = importlib.import_module("torch")
    if torch.version.hip or not torch.cuda.is_available():
        return None
    place = Place("cuda", torch.cuda.current_device())
    sycl.require().ptx_libraries()
    open_device(place.index)
    return place


@functools.cache
def open_device(index: int) -> PtxDevice:
    return PtxDevice(started_driver(), index)
