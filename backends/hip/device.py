"""Runs HIP kernels on an AMD GPU."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from portkit.backends.device import Entry, Function, Limits
from portkit.backends.hip import runtime
from portkit.backends.toolchains import hip as toolchain
from portkit.support.errors import LaunchError, UnsupportedError
from portkit.support.evidence import Evidence

_TYPES: dict[str, Any] = {
    "P": ctypes.c_void_p,
    "i": ctypes.c_int32,
    "q": ctypes.c_int64,
    "f": ctypes.c_float,
    "d": ctypes.c_double,
}
# The dispatch packet counts threads, not blocks, in 32 bits.
_MAX_GRID_THREADS = (1 << 32) - 1
_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2


class HipDevice:
    def __init__(self, hip: runtime.Runtime, index: int) -> None:
        self._hip = hip
        self._index = index
        properties = hip.properties(index)
        self.name: str = properties.name.decode(errors="replace")
        self.arch = properties.arch
        self.limits = Limits(properties.multiProcessorCount, properties.sharedMemPerBlock, self.name)
        # The runtime may read a code object when its kernels are first launched.
        self._images: list[bytes] = []

    @property
    def evidence(self) -> Evidence:
        return Evidence.DEVICE

    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        if arch.partition(":")[0] != self.arch:
            raise UnsupportedError(
                f"code for {arch} cannot run on {self.name}, which is {self.arch}", f"choose a profile for {self.arch}"
            )
        return self.load_binary(code_object(source, arch), entries)

    def load_binary(self, image: bytes, entries: Sequence[Entry]) -> Sequence[Function]:
        self._images.append(image)
        module = self._create("load the kernels", "hipModuleLoadData", image)
        return [
            functools.partial(
                self._launch,
                entry,
                self._create(f"find the kernel {entry.name}", "hipModuleGetFunction", module, entry.name.encode()),
            )
            for entry in entries
        ]

    def allocate(self, size: int) -> int:
        return self._create(f"allocate {size} bytes", "hipMalloc", max(size, 1))

    def free(self, address: int) -> None:
        self._call("free memory", "hipFree", address)

    def upload(self, address: int, host_address: int, size: int) -> None:
        self._call("copy to the GPU", "hipMemcpy", address, host_address, size, _HOST_TO_DEVICE)

    def download(self, host_address: int, address: int, size: int) -> None:
        what = "finish the kernels and copy their results"
        self._call(what, "hipMemcpy", host_address, address, size, _DEVICE_TO_HOST)

    def _launch(self, entry: Entry, kernel: int, blocks: int, arguments: Sequence[int | float], stream: int) -> None:
        if blocks == 0:
            return
        if blocks * entry.threads > _MAX_GRID_THREADS:
            raise LaunchError(f"{entry.name} needs {blocks} blocks of {entry.threads}, over HIP's 2^32 threads a grid")
        values = [_TYPES[code](value) for code, value in zip(entry.parameters, arguments, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (blocks, 1, 1, entry.threads, 1, 1, entry.shared_bytes)
        self._call(f"launch {entry.name}", "hipModuleLaunchKernel", kernel, *shape, stream, pointers, None)

    def _create(self, what: str, function: str, *arguments: Any) -> int:
        """The address or handle that `function` stores through its first parameter."""
        created = ctypes.c_void_p()
        self._call(what, function, ctypes.byref(created), *arguments)
        return created.value or 0

    def _call(self, what: str, function: str, *arguments: Any) -> None:
        """Calls the runtime on this GPU, and leaves the thread's current one, which torch relies on, as it was."""
        call, current = self._hip.call, ctypes.c_int()
        call(what, "hipGetDevice", ctypes.byref(current))
        if current.value == self._index:
            call(what, function, *arguments)
            return
        call(what, "hipSetDevice", self._index)
        try:
            call(what, function, *arguments)
        finally:
            call(what, "hipSetDevice", current)


def code_object(source: str, arch: str) -> bytes:
    # By default clang names a symbol after the source's temporary path, so that no two builds are the same, and writes
    # version 6, which ROCm loads only from 6.3 on.
    return toolchain.require().code_object(source, arch, ["-fuse-cuid=none", "-mcode-object-version=5"])


@functools.cache
def open_device(index: int = 0) -> HipDevice:
    return HipDevice(runtime.of_this_process(), index)
