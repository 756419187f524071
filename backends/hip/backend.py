"""HIP behind the backend protocol. Host arrays run on the CPU executor."""

from portkit.backends.cpp.backend import CppBackend
from portkit.backends.cpp.source import Dialect
from portkit.backends.device import Device
from portkit.backends.hip import device, executor
from portkit.backends.protocol import Place
from portkit.backends.toolchains import hip


class HipBackend(CppBackend):
    dialect = Dialect("hip", "__device__ __forceinline__", None, ("cpp/threads.j2", "hip/helpers.j2"))
    suffix = ".hip"

    def compile_source(self, source: str, arch: str) -> bytes:
        return hip.require().code_object(source, arch)

    def open_device(self, arch: str, place: Place) -> Device:
        return executor.open_device(arch) if place.kind == "cpu" else device.open_device(place.index)

    def detect_arch(self, place: Place) -> str | None:
        return None if place.kind == "cpu" else device.open_device(place.index).arch


BACKEND = HipBackend()
