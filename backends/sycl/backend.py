"""SYCL behind the backend protocol."""

from portkit.backends.cpp.backend import CppBackend
from portkit.backends.cpp.source import Dialect
from portkit.backends.device import BinaryDevice, Limits
from portkit.backends.protocol import Place
from portkit.backends.sycl import device
from portkit.backends.toolchains import sycl
from portkit.support.errors import ToolchainError


class SyclBackend(CppBackend):
    dialect = Dialect("sycl", "inline", "sycl", ("sycl/helpers.j2",))
    suffix = ".sycl.cpp"
    binary_suffix = ".spv"

    def compile_source(self, source: str, arch: str) -> bytes:
        return sycl.require().spirv(source)

    def open_binary_device(self, place: Place) -> BinaryDevice:
        """dpctl cannot share torch's queue, so this target takes host arrays only."""
        return device.open_device()

    def detect_arch(self, place: Place) -> str | None:
        try:
            return device.open_device().arch
        except ToolchainError:
            return None

    def detect_limits(self, place: Place) -> Limits:
        try:
            return device.open_device().limits
        except ToolchainError:
            return Limits()


BACKEND = SyclBackend()
