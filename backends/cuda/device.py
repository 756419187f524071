"""Runs CUDA kernels through the driver API, in the primary context that torch uses too."""

import ctypes
import functools
import re
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

from portkit.backends.cuda import nvrtc
from portkit.backends.device import Entry, Function
from portkit.errors import LaunchError, ToolchainError, UnsupportedError
from portkit.evidence import Evidence
from portkit.lowering.plan import TensorMap
from portkit.variant import Geometry

_TENSOR_MAP_BYTES = 128
_CACHED_TENSOR_MAPS = 256
_CACHED_STREAMS = 64
# That of CUDA 13.0, the oldest driver that cuda-bindings 13 works with.
_OLDEST_PTX = b"9.0"


class CudaDevice:
    def __init__(self, driver: Any, index: int) -> None:
        self._driver = driver
        device = self._check(driver.cuDeviceGet(index), f"open GPU {index}")
        self._context = self._check(driver.cuDevicePrimaryCtxRetain(device), f"open GPU {index}")
        self._context_address = int(self._context)
        self._as_stream = functools.lru_cache(_CACHED_STREAMS)(driver.CUstream)

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._check(driver.cuDeviceGetAttribute(which, device), "read the GPU's properties"))

        major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.arch = f"sm_{major}{minor}{'a' if major in (9, 10) else ''}"

    @property
    def evidence(self) -> Evidence:
        return Evidence.DEVICE

    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        if arch.rstrip("af") != self.arch.rstrip("af"):
            raise UnsupportedError(
                f"code for {arch} cannot run on this GPU, which is {self.arch}", "leave out `profile=`"
            )
        return self.load_binary(nvrtc.cubin(source, arch), entries)

    def load_binary(self, image: bytes, entries: Sequence[Entry]) -> Sequence[Function]:
        """A cubin, or PTX."""
        try:
            module = self.call("load the kernels", "cuModuleLoadData", image + b"\0")
        except LaunchError as error:
            if "UNSUPPORTED_PTX_VERSION" not in error.diagnostic.message:
                raise
            module = self.call("load the kernels", "cuModuleLoadData", as_oldest_ptx(image) + b"\0")
        return [self._function(module, entry) for entry in entries]

    def allocate(self, size: int) -> int:
        return int(self.call(f"allocate {size} bytes", "cuMemAlloc", max(size, 1)))

    def free(self, address: int) -> None:
        self.call("free memory", "cuMemFree", address)

    def upload(self, address: int, host_address: int, size: int) -> None:
        self.call("copy to the GPU", "cuMemcpyHtoD", address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        self.call("finish the kernels and copy their results", "cuMemcpyDtoH", host_address, address, size)

    def tensor_maps(self, tensor_map: TensorMap, geometry: Geometry) -> Callable[[int], bytes]:
        driver, axes, width = self._driver, tensor_map.axes, tensor_map.tensor.dtype.bytes
        after_address = (
            [driver.cuuint64_t(geometry.shape[axis]) for axis in axes],
            [driver.cuuint64_t(geometry.strides[axis] * width) for axis in axes[1:]],
            [driver.cuuint32_t(size) for size in tensor_map.box],
            [driver.cuuint32_t(1)] * len(axes),
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{tensor_map.swizzle_bytes}B"),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        element = getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * width}")

        @functools.lru_cache(_CACHED_TENSOR_MAPS)
        def describe(address: int) -> bytes:
            what = f"describe `{tensor_map.tensor.name}` to the copy engine"
            encoded = self.call(what, "cuTensorMapEncodeTiled", element, len(axes), address, *after_address)
            return ctypes.string_at(encoded.getPtr(), _TENSOR_MAP_BYTES)

        return describe

    def _function(self, module: Any, entry: Entry) -> Function:
        driver, threads, shared_bytes = self._driver, entry.threads, entry.shared_bytes
        kernel = self.call(f"find the kernel {entry.name}", "cuModuleGetFunction", module, entry.name.encode())
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call(
            f"give {entry.name} {shared_bytes} bytes of shared memory",
            "cuFuncSetAttribute",
            kernel,
            limit,
            shared_bytes,
        )
        codes = [f"{_TENSOR_MAP_BYTES}s" if code == "M" else code for code in entry.parameters]
        layout = struct.Struct("".join(codes))
        values = ctypes.create_string_buffer(max(layout.size, 1))
        offsets = (struct.calcsize("".join(codes[: n + 1])) - struct.calcsize(code) for n, code in enumerate(codes))
        pointers = (ctypes.c_void_p * len(codes))(*(ctypes.addressof(values) + offset for offset in offsets))
        # The driver reads `values` without the GIL.
        lock = threading.Lock()

        start, current, context = driver.cuLaunchKernel, driver.cuCtxGetCurrent, self._context_address
        as_stream = self._as_stream

        def launch(blocks: int, arguments: Sequence[Any], stream: int) -> None:
            # Naming `pointers` here is what keeps it alive.
            parameters = ctypes.addressof(pointers)
            shape = (kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, as_stream(stream), parameters, 0)
            with lock:
                layout.pack_into(values, 0, *arguments)
                # The usual case is spelled out, since `call` costs a microsecond.
                if int(current()[1]) != context:
                    self.call(entry.name, "cuLaunchKernel", *shape)
                elif (result := start(*shape))[0]:
                    self._check(result, entry.name)

        return launch

    def call(self, what: str, function: str, *arguments: Any) -> Any:
        """Calls the driver on this GPU, and leaves the thread's current context as it was."""
        driver = self._driver
        if int(driver.cuCtxGetCurrent()[1]) == self._context_address:
            return self._check(getattr(driver, function)(*arguments), what)
        self._check(driver.cuCtxPushCurrent(self._context), what)
        try:
            return self._check(getattr(driver, function)(*arguments), what)
        finally:
            driver.cuCtxPopCurrent()

    @staticmethod
    def _check(result: tuple[Any, ...], what: str) -> Any:
        if result[0]:
            raise LaunchError(f"CUDA reported {result[0].name} ({what})")
        return result[-1]


def as_oldest_ptx(ptx: bytes) -> bytes:
    """NVRTC stamps PTX with its own version, needed or not. The driver still refuses an instruction that it lacks."""
    return re.sub(rb"(?m)^\.version .*", b".version " + _OLDEST_PTX, ptx, count=1)


@functools.cache
def open_device(index: int = 0) -> CudaDevice:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise ToolchainError("running CUDA needs cuda-bindings", "run `pip install 'cuda-bindings==13.*'`") from error
    try:
        problem = status.name if (status := driver.cuInit(0)[0]) else None
    except RuntimeError:
        problem = "its driver is not installed"
    if problem:
        raise ToolchainError(
            f"there is no NVIDIA GPU to run CUDA on: {problem}",
            'with no GPU, the targets "hip", "sycl" and "triton" run on the CPU, and `portkit check` compiles CUDA',
        )
    return CudaDevice(driver, index)
