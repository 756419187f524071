"""Compiles CUDA kernels in this process. It needs no driver and no headers."""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from portkit.backends.cache import cached
from portkit.backends.toolchains import nvidia, packages
from portkit.support.errors import CompileError, ToolchainError


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        if packages.cuda_release() == 12:
            _load_nvrtc_12()
        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise ToolchainError(
            f"compiling CUDA needs cuda-bindings and NVRTC: {error}", "run `portkit setup cuda`"
        ) from error
    return nvrtc


def _load_nvrtc_12() -> None:
    """The bindings take the NVRTC that is loaded, or else the newest that is installed, whatever their own release."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("nvidia-cuda-nvrtc-cu12") or ():
            if file.name == "libnvrtc.so.12":
                ctypes.CDLL(os.path.abspath(str(file.locate())))


def version() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


def require_arch(arch: str) -> None:
    known, wanted = _library().nvrtcGetSupportedArchs()[1], int(re.sub(r"\D", "", arch))
    if wanted in known:
        return
    major, minor = version()
    if wanted > min(known):
        advice = "upgrade cuda-bindings and NVRTC"
    else:
        advice = nvidia.USE_CUDA_12 if major > nvidia.OLDEST_CUDA else "use a later GPU"
    names = ", ".join(f"sm_{one}" for one in known)
    raise ToolchainError(f"NVRTC {major}.{minor} cannot compile for {arch}, only for {names}", advice)


def cubin(source: str, arch: str, include_dirs: Sequence[Path] = (), instance: str = "") -> bytes:
    """Through the cache, which does not see included files. `instance` names a kernel that nothing else uses."""
    return _compile(source, arch, "CUBIN", include_dirs, instance)


def ptx(source: str, arch: str) -> bytes:
    """For a virtual architecture, such as compute_80."""
    return _compile(source, arch, "PTX").rstrip(b"\0")


def _compile(source: str, arch: str, kind: str, include_dirs: Sequence[Path] = (), instance: str = "") -> bytes:
    nvrtc = _library()
    require_arch(arch)
    options = [f"--gpu-architecture={arch}".encode(), b"--std=c++17", b"-DPORTKIT_NO_LAUNCHER"]
    options += [b"-I" + bytes(folder) for folder in include_dirs]
    if include_dirs and version()[0] == 12:
        # The toolkit may be CUDA 13. Its libcu++ would include fp8's header, which needs types that this NVRTC lacks.
        options.append(b"-DCCCL_DISABLE_NVFP8_SUPPORT")

    def build() -> bytes:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        try:
            if instance:
                nvrtc.nvrtcAddNameExpression(program, instance.encode())
            if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
                log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
                nvrtc.nvrtcGetProgramLog(program, log)
                raise CompileError(
                    f"NVRTC rejected the source for {arch}:\n{log[:-1].decode(errors='replace').strip()}"
                )
            image = bytes(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
            getattr(nvrtc, f"nvrtcGet{kind}")(program, image)
            return image
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    return cached("cuda", ["{}.{}".format(*version()), *options, source + instance], build)
