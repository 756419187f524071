"""Runs single kernels in this process, behind the protocol of a GPU."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from portkit.backends.cache import cached_file
from portkit.backends.device import Entry, Function
from portkit.backends.hip.executor.build import DEVICE_FLAGS, builder_for
from portkit.backends.hip.executor.preamble import system_headers
from portkit.backends.hip.executor.tools import scratch_folder
from portkit.backends.toolchains import hip
from portkit.support.diagnostics import Location
from portkit.support.errors import CompileError, LaunchError, UnsupportedError
from portkit.support.evidence import Evidence

_FILE_NAME = "kernel.hip"
_NUMBERS: dict[str, Any] = {
    "P": ctypes.c_void_p,
    "i": ctypes.c_int32,
    "q": ctypes.c_int64,
    "f": ctypes.c_float,
    "d": ctypes.c_double,
}
_UNSUPPORTED = 5


# These mirror runtime/core/device.h and module.h.
class _Shape(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("lds_bytes", ctypes.c_uint64),
        ("cooperative", ctypes.c_uint32),
    )


class _Outcome(ctypes.Structure):
    _fields_ = (("status", ctypes.c_uint32), *((name, ctypes.c_char_p) for name in ("message", "place", "help")))


class _Kernel(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("module", "name", "entry")),
        ("parameter_sizes", ctypes.POINTER(ctypes.c_uint64)),
        ("parameter_count", ctypes.c_uint32),
    )


class _Allocation(ctypes.Structure):
    _fields_ = (("begin", ctypes.c_uint64), ("size", ctypes.c_uint64), ("kind", ctypes.c_uint32))


class CpuDevice:
    """A launch has ended when its call returns, so streams play no part."""

    def __init__(self, toolchain: hip.HipToolchain, arch: str) -> None:
        self.arch = arch
        self.name = f"the CPU, as {arch}"
        self._builder = builder_for(toolchain)
        self._core = _load_core(self._builder.core)

    @property
    def evidence(self) -> Evidence:
        return Evidence.CPU

    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        return self._load(source, arch, entries, lambda: self._compile(source, arch))

    def load_ir(self, gpu_ir: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        """Like `load`, for optimised LLVM IR from another compiler."""
        return self._load(gpu_ir, arch, entries, lambda: gpu_ir)

    def allocate(self, size: int) -> int:
        address: int | None = self._core.portkit_allocate(size, 0) if 0 <= size < 1 << 63 else None
        if not address:
            raise LaunchError(f"cannot allocate {size} bytes on the CPU executor")
        return address

    def free(self, address: int) -> None:
        if not self._core.portkit_free(address):
            raise LaunchError(f"cannot free {address:#x}, which is not allocated")

    def upload(self, address: int, host_address: int, size: int) -> None:
        self._require_allocated(address, size)
        ctypes.memmove(address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        self._require_allocated(address, size)
        ctypes.memmove(host_address, address, size)

    def _require_allocated(self, address: int, size: int) -> None:
        found = _Allocation()
        self._core.portkit_find_allocation(address, ctypes.byref(found))
        if size and not address < address + size <= found.begin + found.size:
            raise LaunchError(f"cannot copy {size} bytes at {address:#x}, which no allocation holds")

    def _compile(self, source: str, arch: str) -> str:
        builder = self._builder
        command = [*builder.toolchain.command(arch), "-std=c++17", "-DPORTKIT_NO_LAUNCHER", *DEVICE_FLAGS]
        command += builder.precompiled(command, system_headers(source))
        with scratch_folder() as folder:
            (folder / _FILE_NAME).write_text(source, encoding="utf-8", errors="surrogateescape")
            return builder.run([*command, "-S", "-emit-llvm", _FILE_NAME, "-o", "-"], f"HIP for {arch}", folder)

    def _load(self, source: str, arch: str, entries: Sequence[Entry], gpu_ir: Callable[[], str]) -> Sequence[Function]:
        def build() -> bytes:
            with scratch_folder() as folder:
                self._builder.kernels_library(gpu_ir(), arch, folder / "kernels.so")
                return (folder / "kernels.so").read_bytes()

        path = cached_file("hip-cpu", [*self._builder.key, arch, source], build, ".so")
        module = ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(path)), "portkit_module"))
        self._core.portkit_register_module(module)
        return [functools.partial(self._launch, entry, self._find(module, entry), source) for entry in entries]

    def _find(self, module: int, entry: Entry) -> int:
        address: int | None = self._core.portkit_find_kernel(module, entry.name.encode())
        if not address:
            raise CompileError(f'the source has no extern "C" kernel named {entry.name}')
        kernel = _Kernel.from_address(address)
        expected = kernel.parameter_sizes[: kernel.parameter_count]
        given = [ctypes.sizeof(_NUMBERS[code]) for code in entry.parameters]
        if given != expected:
            raise LaunchError(f"the parameters of {entry.name} take {expected} bytes, but its arguments {given}")
        return address

    def _launch(
        self, entry: Entry, kernel: int, source: str, blocks: int, arguments: Sequence[int | float], stream: int
    ) -> None:
        if blocks == 0:
            return
        values = [_NUMBERS[code](value) for code, value in zip(entry.parameters, arguments, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = _Shape((min(blocks, (1 << 32) - 1), 1, 1), (entry.threads, 1, 1), entry.shared_bytes, 0)
        outcome = _Outcome()
        self._core.portkit_launch(kernel, ctypes.byref(shape), pointers, ctypes.byref(outcome))
        if outcome.status:
            message, place, help = (
                text.decode(errors="replace") for text in (outcome.message, outcome.place, outcome.help)
            )
            error = UnsupportedError if outcome.status == _UNSUPPORTED else LaunchError
            raise error(message, help, _location(place, source))


def open_device(arch: str = "gfx942") -> CpuDevice:
    return _device(hip.require(for_cpu=True), arch)


_device = functools.cache(CpuDevice)


@functools.cache
def _load_core(path: Path) -> ctypes.CDLL:
    core = ctypes.CDLL(str(path))
    pointer = ctypes.c_void_p
    for name, result, parameters in (
        ("allocate", pointer, [ctypes.c_uint64, ctypes.c_uint32]),
        ("free", ctypes.c_bool, [pointer]),
        ("find_allocation", ctypes.c_bool, [pointer, pointer]),
        ("register_module", None, [pointer]),
        ("find_kernel", pointer, [pointer, ctypes.c_char_p]),
        ("launch", None, [pointer] * 4),
    ):
        function = getattr(core, f"portkit_{name}")
        function.restype, function.argtypes = result, parameters
    return core


def _location(place: str, source: str) -> Location | None:
    if not place:
        return None
    path, line, column = place.rsplit(":", 2)
    location = Location(path, int(line), max(int(column), 1))
    lines = source.split("\n")
    return (
        replace(location, text=lines[location.line - 1])
        if path == _FILE_NAME and location.line <= len(lines)
        else location
    )
