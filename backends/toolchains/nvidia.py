"""What NVIDIA's driver says of itself and its first GPU. It needs no Python package."""

import ctypes

from portkit.support.errors import ToolchainError

OLDEST_CUDA = 12
USE_CUDA_12 = "run `pip install 'cuda-bindings==12.9.*' nvidia-cuda-nvrtc-cu12`"
# From NVIDIA's table of minor version compatibility.
_OLDEST_DRIVERS = {12: 525, 13: 580}


def driver_cuda() -> int | None:
    """The newest major release of CUDA that the driver runs. None if there is no driver."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000 or None


def first_gpu() -> str | None:
    """As in sm_90."""
    driver, major, minor = _driver(), ctypes.c_int(), ctypes.c_int()
    if driver is None or driver.cuInit(0):
        return None
    failed = driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0)
    return None if failed else f"sm_{major.value}{minor.value}"


def require_driver(cuda: int, what: str, alternative: str = "") -> None:
    """`what` belongs to that major release of CUDA. `alternative` says how to do without a new driver."""
    present = driver_cuda()
    if present is not None and present < cuda:
        release = f"{_OLDEST_DRIVERS[cuda]} or later" if cuda in _OLDEST_DRIVERS else f"for CUDA {cuda}"
        raise ToolchainError(
            f"{what} needs an NVIDIA driver {release}, and this one stops at CUDA {present}",
            f"update the driver, or {alternative}" if alternative and present >= OLDEST_CUDA else "update the driver",
        )


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
