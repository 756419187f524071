"""Runs CUDA kernels through the driver API, in the primary context that torch uses too."""

import contextlib
import ctypes
import functools
import re
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from portkit.backends.cuda import nvrtc
from portkit.backends.device import Entry, Function, Limits
from portkit.backends.toolchains import nvidia
from portkit.compiler.symbolic.arguments import TensorMap
from portkit.ir.variant import Geometry
from portkit.profiles.derived import compiler_arch
from portkit.support.errors import LaunchError, ToolchainError, UnsupportedError
from portkit.support.evidence import Evidence

_TENSOR_MAP_BYTES = 128
_CACHED_TENSOR_MAPS = 256
_DRIVER_API_VERSION, _LEGACY_STREAM = 12000, 1
# CUDA 12.0 came with PTX 8.0, and 13.0 with 9.0.
_CUDA_LESS_PTX = 4


class _LaunchConfig(ctypes.Structure):
    """The driver's CUlaunchConfig."""

    _fields_ = (
        *((f"{unit}_{axis}", ctypes.c_uint) for unit in ("blocks", "threads") for axis in "xyz"),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


class CudaDevice:
    def __init__(self, driver: Any, index: int) -> None:
        self._driver = driver
        device = self._device = self._check(driver.cuDeviceGet(index), f"open GPU {index}")
        self._context = self._check(driver.cuDevicePrimaryCtxRetain(device), f"open GPU {index}")
        self._context_address = int(self._context)
        self._launch, self._read_context = self._bare("cuLaunchKernelEx"), self._bare("cuCtxGetCurrent")

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._check(driver.cuDeviceGetAttribute(which, device), "read the GPU's properties"))

        major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.arch = compiler_arch(f"sm_{major}{minor}")
        self.limits = Limits(
            attribute("MULTIPROCESSOR_COUNT"), attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"), self.name
        )

    @property
    def name(self) -> str:
        padded: bytes = self._check(self._driver.cuDeviceGetName(256, self._device), "read the GPU's name")
        return padded.partition(b"\0")[0].decode()

    @property
    def evidence(self) -> Evidence:
        return Evidence.DEVICE

    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        if arch.rstrip("af") != self.arch.rstrip("af"):
            raise UnsupportedError(
                f"code for {arch} cannot run on this GPU, which is {self.arch}", "leave out `profile=`"
            )
        self.require_compiler()
        return self.load_binary(nvrtc.cubin(source, arch), entries)

    def require_compiler(self) -> None:
        """Fails unless NVRTC is here, and compiles what this GPU and its driver can load."""
        major, minor = nvrtc.version()
        nvidia.require_driver(major, f"code from NVRTC {major}.{minor}", nvidia.USE_CUDA_12)
        nvrtc.require_arch(self.arch)

    def load_binary(self, image: bytes, entries: Sequence[Entry]) -> Sequence[Function]:
        """A cubin, or PTX."""
        try:
            module = self.call("load the kernels", "cuModuleLoadData", image + b"\0")
        except LaunchError as error:
            message, cuda = error.diagnostic.message, nvidia.driver_cuda() or nvidia.OLDEST_CUDA
            if "INVALID_IMAGE" in message:
                raise LaunchError(f"{message}; code from a CUDA later than {cuda} needs a later driver") from None
            if "UNSUPPORTED_PTX_VERSION" not in message:
                raise
            module = self.call("load the kernels", "cuModuleLoadData", as_ptx_of(cuda, image) + b"\0")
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
            what = f"describe `{tensor_map.tensor.name}` to TMA"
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
        config = _LaunchConfig(0, 1, 1, threads, 1, 1, shared_bytes)
        current, context, pack = ctypes.c_void_p(), self._context_address, layout.pack_into
        start = functools.partial(self._launch, ctypes.byref(config), ctypes.c_void_p(int(kernel)), pointers, None)
        read_current = functools.partial(self._read_context, ctypes.byref(current))
        # The driver reads `values` and `config` without the GIL.
        lock = threading.Lock()

        def launch(blocks: int, arguments: Sequence[Any], stream: int) -> None:
            with lock:
                pack(values, 0, *arguments)
                config.blocks_x, config.stream = blocks, stream
                if read_current() or current.value != context:
                    with self._made_current(entry.name):
                        status = start()
                else:
                    status = start()
            if status:
                self._check((driver.CUresult(status),), entry.name)

        return launch

    def _bare(self, name: str) -> Callable[..., int]:
        """A driver function without the bindings' conversions, which cost as much as a launch does."""
        status, address, _ = self._driver.cuGetProcAddress(name.encode(), _DRIVER_API_VERSION, _LEGACY_STREAM)
        self._check((status,), f"find {name}")
        return ctypes.CFUNCTYPE(ctypes.c_int)(int(address))

    def call(self, what: str, function: str, *arguments: Any) -> Any:
        """Calls the driver on this GPU, and leaves the thread's current context as it was."""
        if int(self._driver.cuCtxGetCurrent()[1]) == self._context_address:
            return self._check(getattr(self._driver, function)(*arguments), what)
        with self._made_current(what):
            return self._check(getattr(self._driver, function)(*arguments), what)

    @contextlib.contextmanager
    def _made_current(self, what: str) -> Iterator[None]:
        self._check(self._driver.cuCtxPushCurrent(self._context), what)
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent()

    @staticmethod
    def _check(result: tuple[Any, ...], what: str) -> Any:
        if result[0]:
            raise LaunchError(f"CUDA reported {result[0].name} ({what})")
        return result[-1]


def as_ptx_of(cuda: int, ptx: bytes) -> bytes:
    """NVRTC stamps PTX with its own version, needed or not. The driver still refuses an instruction that it lacks."""
    return re.sub(rb"(?m)^\.version .*", b".version %d.0" % (cuda - _CUDA_LESS_PTX), ptx, count=1)


@functools.cache
def open_device(index: int = 0) -> CudaDevice:
    return CudaDevice(started_driver(), index)


def started_driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise ToolchainError("running CUDA needs cuda-bindings", "run `pip install cuda-bindings`") from error
    nvidia.require_driver(nvidia.OLDEST_CUDA, "running CUDA")
    try:
        problem = status.name if (status := driver.cuInit(0)[0]) else None
    except RuntimeError:
        problem = "its driver is not installed"
    if problem:
        raise ToolchainError(
            f"there is no NVIDIA GPU to run CUDA on: {problem}",
            'with no GPU, the targets "hip", "sycl" and "triton" run on the CPU, and `portkit check` compiles CUDA',
        )
    return driver
