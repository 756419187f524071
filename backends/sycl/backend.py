"""SYCL behind the backend protocol."""

from dataclasses import replace

from portkit.backends.cpp.backend import CppBackend
from portkit.backends.cpp.source import Dialect
from portkit.backends.device import BinaryDevice, Limits
from portkit.backends.protocol import Place
from portkit.backends.sycl import device, ptx
from portkit.backends.toolchains import sycl
from portkit.profiles import Profile
from portkit.support.errors import ToolchainError


class SyclBackend(CppBackend):
    dialect = Dialect("sycl", "inline", "sycl", ("sycl/helpers.j2",))
    suffix = ".sycl.cpp"
    binary_suffix = ".spv"

    def dialect_for(self, profile: Profile) -> Dialect:
        extra = ("sycl/nvidia.j2",) if profile.vendor == "nvidia" else ()
        return replace(self.dialect, helpers=self.dialect.helpers + extra)

    def compile_source(self, source: str, arch: str) -> bytes:
        return sycl.require().spirv(source)

    def compile_for(self, source: str, arch: str, place: Place) -> bytes:
        return sycl.require().ptx(source, arch) if place.kind == "cuda" else self.compile_source(source, arch)

    def open_binary_device(self, place: Place) -> BinaryDevice:
        return _device_at(place)

    def detect_arch(self, place: Place) -> str | None:
        try:
            return _device_at(place).arch
        except ToolchainError:
            return None

    def detect_limits(self, place: Place) -> Limits:
        try:
            return _device_at(place).limits
        except ToolchainError:
            return Limits()


def _device_at(place: Place) -> ptx.PtxDevice | device.SyclDevice:
    """dpctl cannot share torch's queue, so it takes host arrays only."""
    return ptx.open_device(place.index) if place.kind == "cuda" else device.open_device()


BACKEND = SyclBackend()
