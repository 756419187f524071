"""What each target can do on this machine, and what would let it do more."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from portkit.backends import torch_gpus
from portkit.backends.toolchains import ascend, cuda, gcc, hip, packages, sycl
from portkit.support.errors import PortkitError, ToolchainError
from portkit.support.evidence import Evidence


@dataclass(frozen=True)
class Status:
    target: str
    # The strongest evidence that a check can have here.
    evidence: Evidence
    found: tuple[str, ...]
    remedies: tuple[str, ...]


def availability(target: str) -> Status:
    found: list[str] = []
    remedies: list[str] = []
    evidence = Evidence.SKIPPED
    try:
        for reached in _PROBES[target](found, remedies):
            evidence = max(evidence, reached)
    except PortkitError as error:
        remedies.append("; ".join(filter(None, (error.diagnostic.message, error.diagnostic.help))))
    except Exception as error:  # A broken installation may raise anything, and is what this is here to report.
        remedies.append(f"the installation is broken ({type(error).__name__}: {error}); reinstall the package at fault")
    return Status(target, evidence, tuple(found), tuple(remedies))


# Each probe notes what it finds and lacks, and yields each level of evidence that it reaches.


def _cuda(found: list[str], remedies: list[str]) -> Iterator[Evidence]:
    if toolchain := cuda.find():
        found.append(f"nvcc at {toolchain.nvcc}")
    else:
        remedies.append("to build whole CUDA programs, run `portkit setup cuda`")
    if not packages.version("cuda-bindings"):
        remedies[:] = ["to compile CUDA, run `portkit setup cuda`"]
        return
    from portkit.backends.cuda import nvrtc
    from portkit.backends.cuda.device import open_device

    found.append("NVRTC {}.{}".format(*nvrtc.version()))
    yield Evidence.COMPILED
    device = open_device()
    found.append(f"{device.name} ({device.arch})")
    device.require_compiler()
    yield Evidence.DEVICE


def _hip(found: list[str], remedies: list[str]) -> Iterator[Evidence]:
    from portkit.backends.hip.device import open_device
    from portkit.backends.hip.runtime import of_this_process

    toolchain = hip.require()
    found.append(f"HIP {toolchain.release} with {toolchain.clang}")
    if not gcc.find():
        remedies.append("HIP needs the C++ headers and library of g++; install that, or run `portkit setup hip`")
        return
    if not toolchain.has_libraries:
        remedies.append("ports that use CUB, Thrust or cuBLAS need the headers of a whole ROCm, which this one lacks")
    yield Evidence.COMPILED
    if hip.find(for_cpu=True):
        yield Evidence.CPU
    else:
        remedies.append("running on the CPU needs llc, which this ROCm lacks; run `portkit setup hip`")
    device = open_device()
    found += [f"the HIP runtime at {of_this_process().path}", f"{device.name} ({device.arch})"]
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch and torch.version.hip and torch.cuda.is_available():
        yield Evidence.DEVICE
        return
    lack = "is not installed" if not torch else "finds no GPU" if torch.version.hip else "is another build"
    remedies.append(
        f"kernels reach an AMD GPU only as tensors of torch's ROCm build, and this Python's torch {lack}; "
        "install that build from PyTorch's or AMD's index, since plain `pip install torch` brings NVIDIA's"
    )


def _sycl(found: list[str], remedies: list[str]) -> Iterator[Evidence]:
    from portkit.backends.sycl import ptx
    from portkit.backends.sycl.device import open_device

    found.append(f"icpx at {sycl.require().icpx}")
    yield Evidence.COMPILED
    place = None
    try:
        if place := ptx.usable_place():
            found.append(f"{ptx.open_device(place.index).name}, for generated kernels, through PTX")
    except ToolchainError as error:
        remedies.append(f"to run on the NVIDIA GPU, {error.diagnostic.help}: {error.diagnostic.message}")
    if place:
        yield Evidence.DEVICE
    device = open_device()
    found += [f"dpctl {packages.version('dpctl')}", device.name]
    if not place and device.evidence < Evidence.DEVICE:
        remedies.append("running on a GPU needs Intel's with its Level Zero or OpenCL driver, or NVIDIA's with torch")
    yield device.evidence


def _triton(found: list[str], remedies: list[str]) -> Iterator[Evidence]:
    if not all(map(importlib.util.find_spec, ("triton", "torch"))):
        remedies.append("to compile and run Triton, run `portkit setup triton`")
        return
    import torch
    import triton

    found += [f"Triton {triton.__version__}", f"torch {torch.__version__}"]
    yield Evidence.CPU
    if kind := torch_gpus.available_kind():
        found.append(getattr(torch, kind).get_device_name())
        yield Evidence.DEVICE
    else:
        remedies.append("running on a GPU needs one, and a torch and a Triton that are built for it")


def _ascend(found: list[str], remedies: list[str]) -> Iterator[Evidence]:
    found.append(f"bishengir-compile at {ascend.require().compiler}")
    yield Evidence.COMPILED
    if not all(map(importlib.util.find_spec, ("triton", "torch"))):
        remedies.append("to run its kernels in Triton's interpreter, run `portkit setup ascend`")
        return
    yield Evidence.CPU


_PROBES: dict[str, Callable[[list[str], list[str]], Iterator[Evidence]]] = {
    "cuda": _cuda,
    "hip": _hip,
    "sycl": _sycl,
    "triton": _triton,
    "ascend": _ascend,
}
