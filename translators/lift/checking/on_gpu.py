"""Runs the original kernel on an NVIDIA GPU, compiled with NVRTC."""

import ctypes
import functools
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from portkit.backends.cuda import nvrtc
from portkit.backends.cuda.device import open_device
from portkit.backends.toolchains import cuda
from portkit.ir.operations import Array
from portkit.runtime.kernel import Kernel
from portkit.support.errors import CompileError, LaunchError, ToolchainError
from portkit.support.evidence import Evidence
from portkit.translators.lift.checking.comparing import Verdict, compare
from portkit.translators.lift.checking.trials import MARGIN_BYTES, Trial

# A kernel must ask for more.
_USUAL_SHARED_BYTES = 32 << 10


def is_present() -> bool:
    try:
        return bool(open_device())
    except ToolchainError:
        return False


def check(source: str, name: str, spec: Kernel, trials: Sequence[Trial], target: str) -> Verdict:
    try:
        original = Original(source, name)
    except (CompileError, LaunchError, ToolchainError) as error:
        return Verdict.skipped(error.diagnostic.message)
    return compare(original.run, spec, trials, "triton" if target == "triton" else "cuda", Evidence.DEVICE)


def compile_original(source: str, kernel: str, arch: str) -> bytes:
    """`kernel` is the C++ that names it, with its template's arguments."""
    needs_headers = re.search(r"#include <(?!cuda_runtime|stdint)", source)
    return nvrtc.cubin(source, arch, _header_folders() if needs_headers else (), kernel)


@functools.cache
def _header_folders() -> list[Path]:
    """NVRTC has none of its own. nvcc may be a script that stands far from them, so it is asked."""
    command = [str(cuda.require().nvcc), "--dryrun", "-E", "-x", "cu", os.devnull]
    steps = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    return [*map(Path, dict.fromkeys(re.findall(r'"(?:-I|-isystem" ")([^"]+)"', steps)))] or [Path("/usr/include")]


class Original:
    def __init__(self, source: str, kernel: str) -> None:
        self._device = open_device()
        image = compile_original(source, kernel, self._device.arch)
        self._module = self._device.call("load the original", "cuModuleLoadData", image)
        self._function = self._device.call("find the original", "cuModuleEnumerateFunctions", 1, self._module)[0]

    def symbol(self, name: str) -> int:
        from cuda.bindings import driver

        driver.cuCtxPushCurrent(self._device.call("find the GPU's context", "cuCtxGetCurrent"))
        status, address, _ = driver.cuModuleGetGlobal(self._module, name.encode())
        driver.cuCtxPopCurrent()
        if status:
            raise LaunchError(f"its variable `{name}` was not found")
        return int(address)

    def launcher(self, trial: Trial, addresses: Sequence[int]) -> Callable[[int], None]:
        """Takes the stream."""
        contents: list[Any] = []
        for argument in trial.arguments:
            contents.append(ctypes.create_string_buffer(argument.content))
            for offset, operand in argument.pointers:
                contents[-1][offset : offset + 8] = addresses[operand].to_bytes(8, "little")
        pointers = (ctypes.c_void_p * len(contents))(*map(ctypes.addressof, contents))

        if trial.shared_bytes > _USUAL_SHARED_BYTES:
            from cuda.bindings import driver

            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._device.call(
                "give the original its shared memory", "cuFuncSetAttribute", self._function, limit, trial.shared_bytes
            )

        def launch(stream: int, keep_alive: object = contents) -> None:
            shape = (*trial.grid, *trial.block, trial.shared_bytes, stream, ctypes.addressof(pointers), 0)
            self._device.call("run the original", "cuLaunchKernel", self._function, *shape)

        return launch

    def run(self, trial: Trial, memories: Sequence[Array]) -> None:
        """Changes `memories`, which have their margins."""
        device, pairs = self._device, list(zip(trial.operands, memories, strict=True))
        starts = [self.symbol(each.symbol) if each.symbol else device.allocate(memory.nbytes) for each, memory in pairs]
        for start, memory in zip(starts, memories, strict=True):
            device.upload(start, memory.ctypes.data, memory.nbytes)
        self.launcher(trial, [start + MARGIN_BYTES for start in starts])(0)
        for start, (operand, memory) in zip(starts, pairs, strict=True):
            device.download(memory.ctypes.data, start, memory.nbytes)
            if not operand.symbol:
                device.free(start)
