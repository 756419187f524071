"""AMD's HIP runtime, libamdhip64.

A process must use one copy of it, since the streams, memory and modules of one mean nothing to another. torch's ROCm
wheels bring their own, so the library is called through ctypes: AMD's Python bindings open a copy of their choosing.
"""

import ctypes
import functools
import importlib
import importlib.util
import re
import subprocess
import sys
from ctypes import c_char, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

from portkit.backends.toolchains import rocm
from portkit.support.errors import LaunchError, ToolchainError

_NO_GPU = "there is no AMD GPU to run on"
_INSTALL = "on a machine with an AMD GPU, install torch's ROCm build, or ROCm 6 or later"
_PARAMETERS = {
    "hipFree": (c_void_p,),
    "hipGetDevice": (c_void_p,),
    "hipGetDeviceCount": (c_void_p,),
    "hipGetDevicePropertiesR0600": (c_void_p, c_int),
    "hipMalloc": (c_void_p, c_size_t),
    "hipMemcpy": (c_void_p, c_void_p, c_size_t, c_int),
    "hipModuleGetFunction": (c_void_p, c_void_p, c_char_p),
    "hipModuleLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "hipModuleLoadData": (c_void_p, c_char_p),
    "hipSetDevice": (c_int,),
}


class Properties(ctypes.Structure):
    """hipDeviceProp_tR0600, whose layout is fixed from ROCm 6.0 on."""

    _fields_ = (
        ("name", c_char * 256),
        ("", c_char * 40),
        ("sharedMemPerBlock", c_size_t),
        ("", c_char * 84),
        ("multiProcessorCount", c_int),
        ("", c_char * 768),
        ("gcnArchName", c_char * 256),
        ("", c_char * 56),
    )

    @property
    def arch(self) -> str:
        """Without the features, as in gfx942:sramecc+:xnack-."""
        return str(self.gcnArchName.decode()).partition(":")[0]


class Runtime:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._library = ctypes.CDLL(path)
        except OSError as error:
            raise ToolchainError(f"{_NO_GPU}: the HIP runtime cannot be loaded: {error}", _INSTALL) from None

    def call(self, what: str, name: str, *arguments: Any) -> None:
        """`what` completes "HIP could not ..."."""
        try:
            function = getattr(self._library, name)
        except AttributeError:
            raise ToolchainError(f"the HIP runtime {self.path} has no {name}", "ROCm 6 or later is needed") from None
        if function.argtypes is None:
            function.argtypes = _PARAMETERS[name]
        if status := function(*arguments):
            # Left standing, the error would be blamed on torch's next kernel.
            self._library.hipGetLastError()
            self._library.hipGetErrorName.restype = c_char_p
            raise LaunchError(f"HIP could not {what}: {self._library.hipGetErrorName(status).decode()}")

    def properties(self, index: int) -> Properties:
        count, properties = c_int(), Properties()
        try:
            self.call("count its GPUs", "hipGetDeviceCount", ctypes.byref(count))
        except LaunchError as error:
            advice = "check the amdgpu driver, HIP_VISIBLE_DEVICES, and that this user may open /dev/kfd"
            raise ToolchainError(f"{_NO_GPU}: {error.diagnostic.message}", advice) from None
        if not 0 <= index < count.value:
            message = f"there is no AMD GPU {index}: the HIP runtime sees {count.value}"
            raise ToolchainError(message, "check HIP_VISIBLE_DEVICES")
        self.call("read the GPU's properties", "hipGetDevicePropertiesR0600", ctypes.byref(properties), index)
        return properties


@functools.cache
def of_this_process() -> Runtime:
    """The copy that is loaded already, or that torch loads, or else the installed ROCm's."""
    torch = None if "torch" in sys.modules else importlib.util.find_spec("torch")
    in_torch = [Path(folder) for folder in (torch and torch.submodule_search_locations) or ()]
    installed = next(filter(None, map(rocm.runtime_library, [*in_torch, *rocm.roots()])), None)
    # Imported later, torch would load a second copy. With no sign of ROCm, its seconds are saved.
    if any(installed or (folder / "lib/libtorch_hip.so").exists() for folder in in_torch):
        importlib.import_module("torch")
    loaded = re.findall(r"/.*/libamdhip64[^/\s]*", Path("/proc/self/maps").read_text(errors="surrogateescape"))
    # Of several, torch's is the one that came in a wheel.
    loaded.sort(key=lambda path: not re.search(r"/(torch|_rocm_sdk_\w+)/lib/", path))
    if not (loaded or installed):
        raise ToolchainError(f"{_NO_GPU}: the HIP runtime, libamdhip64, is not installed", _INSTALL)
    return Runtime(loaded[0] if loaded else str(installed))


def first_arch(library: Path) -> str | None:
    """Of the GPU that a program linked with `library` starts on.

    Only the runtime knows which that is, given cgroups, HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and
    HSA_OVERRIDE_GFX_VERSION. Another process asks it, since this one may have another copy.
    """
    done = subprocess.run([sys.executable, "-P", "-m", __name__, library], capture_output=True)
    found = re.search(rb"(?m)^gfx\w+$", done.stdout)
    return found[0].decode() if found else None


if __name__ == "__main__":
    print(Runtime(sys.argv[1]).properties(0).arch)
