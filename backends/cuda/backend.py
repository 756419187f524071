"""CUDA behind the backend protocol."""

from portkit.backends.cpp.backend import CppBackend
from portkit.backends.cpp.source import Dialect
from portkit.backends.cuda import device, nvrtc
from portkit.backends.device import BinaryDevice, Limits
from portkit.backends.protocol import Place
from portkit.support.errors import ToolchainError


class CudaBackend(CppBackend):
    dialect = Dialect(
        "cuda",
        "__device__ __forceinline__",
        None,
        ("cpp/threads.j2", "cuda/helpers.j2", "cuda/copies.j2", "cuda/clusters.j2", "cuda/matrix.j2"),
    )
    suffix = ".cu"
    binary_suffix = ".cubin"

    def compile_source(self, source: str, arch: str) -> bytes:
        return nvrtc.cubin(source, arch)

    def open_binary_device(self, place: Place) -> BinaryDevice:
        return device.open_device(place.index)

    def detect_arch(self, place: Place) -> str | None:
        try:
            return device.open_device(place.index).arch
        except ToolchainError:
            return None

    def detect_limits(self, place: Place) -> Limits:
        try:
            return device.open_device(place.index).limits
        except ToolchainError:
            return Limits()


BACKEND = CudaBackend()
