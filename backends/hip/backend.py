"""HIP behind the backend protocol. Host arrays run on the CPU executor."""

from portkit.backends.cpp.backend import CppBackend
from portkit.backends.cpp.source import Dialect
from portkit.backends.device import BinaryDevice, Device, Limits
from portkit.backends.hip import device, executor
from portkit.backends.protocol import Place


class HipBackend(CppBackend):
    dialect = Dialect("hip", "__device__ __forceinline__", None, ("cpp/threads.j2", "hip/helpers.j2"))
    suffix = ".hip"
    binary_suffix = ".hsaco"

    def compile_source(self, source: str, arch: str) -> bytes:
        return device.code_object(source, arch)

    def open_binary_device(self, place: Place) -> BinaryDevice:
        return device.open_device(place.index)

    def open_device(self, arch: str, place: Place) -> Device:
        return executor.open_device(arch) if place.kind == "cpu" else self.open_binary_device(place)

    def detect_arch(self, place: Place) -> str | None:
        return None if place.kind == "cpu" else device.open_device(place.index).arch

    def detect_limits(self, place: Place) -> Limits:
        return Limits() if place.kind == "cpu" else device.open_device(place.index).limits


BACKEND = HipBackend()
