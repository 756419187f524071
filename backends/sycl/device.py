"""Runs SYCL kernels through dpctl: on a GPU if there is one, else on the CPU."""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import warnings
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from portkit.backends.device import Entry, Function, Limits
from portkit.backends.toolchains import sycl
from portkit.backends.toolchains.spirv import without_unrolling
from portkit.profiles import choose_profile, intel_arch
from portkit.support.errors import CompileError, LaunchError, ToolchainError, UnsupportedError
from portkit.support.evidence import Evidence

# Generated source uses the matrix engines where this macro is defined, and plain code otherwise.
JOINT_MATRIX = "PORTKIT_JOINT_MATRIX"
_NUMBERS = {"i": ctypes.c_int32, "q": ctypes.c_int64, "f": ctypes.c_float, "d": ctypes.c_double}
_INSTALL = "run `pip install dpctl`, and for the CPU `pip install intel-opencl-rt`"


class SyclDevice:
    """Everything goes through one in-order queue, which is the default stream."""

    def __init__(self, dpctl: Any, device: Any) -> None:
        self._dpctl = dpctl
        self._device = device
        self._queue = dpctl.SyclQueue(device, property="in_order")
        self._allocations: dict[int, Any] = {}
        # For each source with matmuls that a GPU has loaded, which of its two branches that was.
        self.matrix_notes: list[str] = []

    @property
    def name(self) -> str:
        return str(self._device.name).strip()

    @property
    def evidence(self) -> Evidence:
        return Evidence.DEVICE if self._device.is_gpu else Evidence.CPU

    @property
    def arch(self) -> str | None:
        """None for all but Intel's GPUs."""
        device = self._device
        if not device.is_gpu or "Intel" not in device.vendor:
            return None
        return intel_arch(self.name, min(device.sub_group_sizes), device.has_aspect_fp64)

    def has_matrix_engines(self, arch: str) -> bool:
        """Those that code for `arch` uses. dpctl has no aspect for them, but they take the narrowest sub-groups."""
        lanes = {choose_profile("sycl", one).lanes for one in (arch, self.arch)}
        return bool(self.arch) and lanes == {min(self._device.sub_group_sizes)}

    @functools.cached_property
    def limits(self) -> Limits:
        """None for the CPU, which stands in for a GPU."""
        if not self._device.is_gpu:
            return Limits()
        # SYCL's compute units are the vector engines, several to a core. Only Level Zero says how many.
        per_core = self._dpctl.utils.intel_device_info(self._device).get("gpu_eu_count_per_subslice")
        units = self._device.max_compute_units // per_core if per_core else None
        return Limits(units, self._device.local_mem_size, self.name)

    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        """The driver finishes the SPIR-V for its own chip, whatever `arch` is."""
        if JOINT_MATRIX in source and self.has_matrix_engines(arch):
            try:
                functions = self.load_binary(sycl.require().spirv(with_joint_matrix(source)), entries)
            except CompileError as error:
                cause = error.diagnostic.message.partition("\n")[0]
                self.matrix_notes.append(note := f"joint_matrix did not run, and portable code took its place: {cause}")
                warnings.warn(f"portkit: {note}", RuntimeWarning, stacklevel=2)
            else:
                self.matrix_notes.append(f"joint_matrix ran on the matrix engines of {self.name}")
                return functions
        elif JOINT_MATRIX in source and self._device.is_gpu:
            self.matrix_notes.append(f"joint_matrix did not run, as {self.name} lacks the matrix engines of {arch}")
        return self.load_binary(sycl.require().spirv(source), entries)

    def load_binary(self, image: bytes, entries: Sequence[Entry]) -> Sequence[Function]:
        for entry in entries:
            self._check_limits(entry)
        # The CPU runtime copies a masked narrow access for each lane, and takes minutes over many unrolled ones.
        spirv = image if self._device.is_gpu else without_unrolling(image)
        programs = self._dpctl.program
        build = getattr(programs, "create_kernel_bundle_from_spirv", None) or programs.create_program_from_spirv
        try:
            program = build(self._queue, spirv)
        except Exception as error:  # dpctl's class for it was renamed.
            raise CompileError(
                f"the SYCL driver for {self.name} rejected the kernels",
                "check that the device has their sub-group size and types, and that their math is sycl::, not std::",
            ) from error
        functions = []
        for entry in entries:
            symbol = sycl.KERNEL_PREFIX + entry.name
            if not program.has_sycl_kernel(symbol):
                raise CompileError(f'the source has no extern "C" free-function kernel named {entry.name}')
            functions.append(functools.partial(self._launch, entry, program.get_sycl_kernel(symbol)))
        return functions

    def allocate(self, size: int) -> int:
        try:
            memory = self._dpctl.memory.MemoryUSMDevice(max(size, 1), alignment=128, queue=self._queue)
        except (self._dpctl.memory.USMAllocationError, OverflowError) as error:
            raise LaunchError(f"cannot allocate {size} bytes on {self.name}") from error
        address: int = memory._pointer
        self._allocations[address] = memory
        return address

    def free(self, address: int) -> None:
        self._queue.wait()
        del self._allocations[address]

    def upload(self, address: int, host_address: int, size: int) -> None:
        if size:
            self._queue.memcpy(self._at(address, size), _host_bytes(host_address, size), size)

    def download(self, host_address: int, address: int, size: int) -> None:
        self._queue.wait()
        if size:
            self._queue.memcpy(_host_bytes(host_address, size), self._at(address, size), size)

    def _check_limits(self, entry: Entry) -> None:
        for wanted, limit, what in (
            (entry.threads, self._device.max_work_group_size, "work-items in a group"),
            (entry.shared_bytes, self._device.local_mem_size, "bytes of local memory"),
        ):
            if wanted > limit:
                raise UnsupportedError(
                    f"{entry.name} needs {wanted} {what}, and {self.name} has {limit}", "choose a smaller schedule"
                )

    def _launch(self, entry: Entry, kernel: Any, blocks: int, arguments: Sequence[int | float], stream: int) -> None:
        if stream:
            raise UnsupportedError("SYCL kernels run on the default stream only")
        if blocks == 0:
            return
        values = [
            self._at(int(value) or self._nowhere, 1) if code == "P" else _NUMBERS[code](value)  # type: ignore[arg-type]
            for code, value in zip(entry.parameters, arguments, strict=True)
        ]
        if entry.shared_bytes:
            values.append(self._dpctl.WorkGroupMemory(entry.shared_bytes))
        try:
            self._queue.submit_async(kernel, values, [blocks * entry.threads], [entry.threads])
        except self._dpctl.SyclKernelSubmitError as error:
            raise LaunchError(f"{self.name} refused {entry.name} as {blocks} groups of {entry.threads}") from error

    @functools.cached_property
    def _nowhere(self) -> int:
        """Stands for the null pointer of an empty tensor, which dpctl cannot pass."""
        return self.allocate(1)

    def _at(self, address: int, size: int) -> Any:
        """dpctl takes a pointer only as a memory object, so this makes one that owns nothing."""
        interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 1, "syclobj": self._queue}
        try:
            return self._dpctl.memory.MemoryUSMDevice(SimpleNamespace(__sycl_usm_array_interface__=interface))
        except ValueError as error:
            raise LaunchError(f"address {address:#x} is not memory of {self.name}") from error


@functools.cache
def open_device() -> SyclDevice:
    with _cpu_runtime_listed():
        try:
            import dpctl
            import dpctl.memory
            import dpctl.program
            import dpctl.utils
        except ImportError as error:
            raise ToolchainError(f"running SYCL needs dpctl: {error}", _INSTALL) from error
        devices = [
            device
            for device in dpctl.get_devices()
            # Only these backends take SPIR-V.
            if device.backend.name in ("level_zero", "opencl") and device.has_aspect_usm_device_allocations
            if device.is_gpu or device.is_cpu
        ]
    if not devices:
        selector = os.environ.get("ONEAPI_DEVICE_SELECTOR")
        raise ToolchainError(
            "SYCL finds neither a GPU nor the CPU",
            f"ONEAPI_DEVICE_SELECTOR is {selector}; unset it" if selector else _INSTALL,
        )
    return SyclDevice(dpctl, max(devices, key=lambda device: (device.is_gpu, device.default_selector_score)))


def with_joint_matrix(source: str) -> str:
    return f"#define {JOINT_MATRIX}\n{source}"


def _host_bytes(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


@contextlib.contextmanager
def _cpu_runtime_listed() -> Iterator[None]:
    """Names pip's CPU runtime to the OpenCL loader, which reads the variable once, when devices are first listed.

    The variable is then put back, since programs that this process starts bring a runtime of their own release.
    """
    try:
        files = importlib.metadata.files("intel-opencl-rt") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    runtimes = [os.path.realpath(str(file.locate())) for file in files if file.name == "libintelocl.so"]
    if not runtimes or "OCL_ICD_FILENAMES" in os.environ:
        yield
        return
    os.environ["OCL_ICD_FILENAMES"] = runtimes[0]
    try:
        yield
    finally:
        del os.environ["OCL_ICD_FILENAMES"]
