"""Runs HIP kernels on an AMD GPU, through hip-python."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from portkit.backends.device import Entry, Function
from portkit.backends.toolchains import hip as toolchain
from portkit.support.errors import LaunchError, ToolchainError, UnsupportedError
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


class HipDevice:
    def __init__(self, hip: Any, index: int) -> None:
        self._hip = hip
        self._index = index
        # Older releases of hip-python fill a structure that the caller makes.
        try:
            properties = self._check(hip.hipGetDeviceProperties(index), "read the GPU's properties")
        except TypeError:
            properties = hip.hipDeviceProp_t()
            self._check(hip.hipGetDeviceProperties(properties, index), "read the GPU's properties")
        self.name = _text(properties.name)
        self.arch = _text(properties.gcnArchName).partition(":")[0]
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
        module = self._call("load the kernels", "hipModuleLoadData", image)
        return [
            functools.partial(
                self._launch,
                entry,
                self._call(f"find the kernel {entry.name}", "hipModuleGetFunction", module, entry.name.encode()),
            )
            for entry in entries
        ]

    def allocate(self, size: int) -> int:
        return int(self._call(f"allocate {size} bytes", "hipMalloc", max(size, 1)))

    def free(self, address: int) -> None:
        self._call("free memory", "hipFree", address)

    def upload(self, address: int, host_address: int, size: int) -> None:
        kind = self._hip.hipMemcpyKind.hipMemcpyHostToDevice
        self._call("copy to the GPU", "hipMemcpy", address, host_address, size, kind)

    def download(self, host_address: int, address: int, size: int) -> None:
        kind = self._hip.hipMemcpyKind.hipMemcpyDeviceToHost
        self._call("finish the kernels and copy their results", "hipMemcpy", host_address, address, size, kind)

    def _launch(self, entry: Entry, kernel: Any, blocks: int, arguments: Sequence[int | float], stream: int) -> None:
        if blocks == 0:
            return
        if blocks * entry.threads > _MAX_GRID_THREADS:
            raise LaunchError(f"{entry.name} needs {blocks} blocks of {entry.threads}, over HIP's 2^32 threads a grid")
        values = [_TYPES[code](value) for code, value in zip(entry.parameters, arguments, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (blocks, 1, 1, entry.threads, 1, 1, entry.shared_bytes)
        parameters = ctypes.addressof(pointers)
        self._call(f"launch {entry.name}", "hipModuleLaunchKernel", kernel, *shape, stream, parameters, None)

    def _call(self, what: str, function: str, *arguments: Any) -> Any:
        """Calls the runtime on this GPU, and leaves the thread's current one, which torch relies on, as it was."""
        hip = self._hip
        current = self._check(hip.hipGetDevice(), what)
        if current == self._index:
            return self._check(getattr(hip, function)(*arguments), what)
        self._check(hip.hipSetDevice(self._index), what)
        try:
            return self._check(getattr(hip, function)(*arguments), what)
        finally:
            hip.hipSetDevice(current)

    @staticmethod
    def _check(returned: Sequence[Any], what: str) -> Any:
        if returned[0] != 0:
            raise LaunchError(f"HIP could not {what}: {returned[0].name}")
        return returned[1] if len(returned) > 1 else None


def code_object(source: str, arch: str) -> bytes:
    # By default clang names a symbol after the source's temporary path, so that no two builds are the same, and writes
    # version 6, which ROCm loads only from 6.3 on.
    return toolchain.require().code_object(source, arch, ["-fuse-cuid=none", "-mcode-object-version=5"])


@functools.cache
def open_device(index: int = 0) -> HipDevice:
    try:
        hip: Any = __import__("hip", fromlist=["hip"]).hip  # A module in some releases, an attribute in others.
    except ImportError as error:
        raise ToolchainError("running on an AMD GPU needs hip-python", "run `pip install hip-python`") from error
    try:
        status, count = hip.hipGetDeviceCount()
    except RuntimeError as error:
        raise ToolchainError(
            "there is no AMD GPU to run on: the HIP runtime, libamdhip64, cannot be loaded",
            "on a machine with an AMD GPU, install ROCm and set ROCM_PATH to its folder",
        ) from error
    if status != 0:
        raise ToolchainError(
            f"there is no AMD GPU to run on: the HIP runtime reports {status.name}",
            "check the amdgpu driver, and that this user may open /dev/kfd",
        )
    if not 0 <= index < count:
        raise ToolchainError(f"there is no AMD GPU {index}: the HIP runtime sees {count}", "check HIP_VISIBLE_DEVICES")
    return HipDevice(hip, index)


def _text(field: bytes | str) -> str:
    return (field.decode(errors="replace") if isinstance(field, bytes) else field).partition("\0")[0]
