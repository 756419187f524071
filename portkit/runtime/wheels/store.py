"""Finds the binaries that installed wheels hold for a spec, and picks among them for a call."""

import functools
import inspect
import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from portkit.backends.cpp.hostplan import HostPlan
from portkit.backends.protocol import Executable, Job, Place, Runner, backend, local_profile
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.variant import Geometry
from portkit.language.spec import Spec
from portkit.profiles import Profile, canonical_name, choose_profile
from portkit.runtime.locks.lock import schedule_data
from portkit.runtime.wheels import manifest
from portkit.runtime.wheels.fingerprint import fingerprint
from portkit.runtime.wheels.manifest import Binary, ShippedKernel
from portkit.support.errors import LaunchError, ToolchainError
from portkit.support.evidence import Evidence

if TYPE_CHECKING:
    from portkit.backends.cpp.backend import CppBackend
    from portkit.backends.triton.backend import TritonBackend

Values = Mapping[str, int | float]


@dataclass(frozen=True)
class Shipment:
    """All that is installed for one spec."""

    binaries: tuple[Binary, ...] = ()
    # Why a wheel's binaries cannot be used: they are stale, or their manifest cannot be read.
    problem: str = ""

    def offer(
        self,
        program: ir.Program,
        target: str,
        place: Place,
        profile: Profile | None = None,
        schedule: Schedule | None = None,
    ) -> "Offer":
        """Those for this program that the device can run, less any that a chosen profile or schedule rules out."""
        dtypes = tuple(tensor.dtype for tensor in program.tensors if tensor.role != "scratch")
        wanted = (dtypes, program.constants, schedule_data(schedule or Schedule()))
        of_target = [binary for binary in self.binaries if binary.target == target]
        arch = backend(target).detect_arch(place) if of_target else None
        name = profile and canonical_name(profile.name)
        here = [one for one in of_target if _runs(one, arch) and name in (None, canonical_name(one.profile))]
        if target == "sycl" or place.kind == "xpu":
            # Any Intel chip's code may run, so those come first that were planned for this one, or else the usual one.
            order = [choose_profile("sycl").arch, arch]
            here.sort(key=lambda one: [one.arch.startswith(x) for x in reversed(order) if x], reverse=True)
        binaries = tuple(one for one in here if (one.dtypes, one.constants, one.schedule) == wanted)
        if self.problem and not binaries:
            holding = self.problem
        elif not self.binaries:
            holding = "no installed wheel holds this kernel"
        elif here:
            holding = f"its wheel holds it for {'; '.join(dict.fromkeys(one.flavour for one in here))}"
        elif of_target and arch is None and target != "triton" and profile is None:
            holding = "its wheel's binaries need a GPU" + ", and torch tensors on it" * (target == "hip")
        else:
            chips = dict.fromkeys(f"{one.target} on {one.profile}" for one in self.binaries)
            holding = f"its wheel holds it for {', '.join(chips)}"
        chip = profile.name if profile else arch
        destination = f"{target} on {chip}" if chip else target
        return Offer(program, place, binaries, destination, holding, bool(self.binaries or self.problem))

    def executable(self, program: ir.Program, target: str, place: Place) -> Executable:
        """It picks as a call does, but never compiles, and never passes over a binary that fails to load."""
        if self.problem and not self.binaries:
            raise LaunchError(self.problem, "build and install the wheel again")
        return self.offer(program, target, place)


@dataclass(frozen=True)
class Offer:
    """The binaries of one program for one device."""

    program: ir.Program
    place: Place
    binaries: tuple[Binary, ...]
    # For messages: the target and chip, and what the wheel has for them.
    destination: str
    holding: str
    is_from_wheel: bool

    def ranked(self, geometries: Sequence[Geometry], values: Values) -> list[Binary]:
        """Those that take the call: machine code before PTX, then by alignment, then by the nearness of their shape."""

        def rank(binary: Binary) -> tuple[bool, int, float]:
            unaligned = sum(not facts.aligned for _, facts in binary.variant.tensors)
            distance = sum(abs(math.log2(max(values[name], 1) / max(size, 1))) for name, size in binary.shape)
            return _is_ptx(binary), unaligned, distance if binary.shape else math.inf

        return sorted((binary for binary in self.binaries if binary.takes(geometries, values)), key=rank)

    def load(self, binary: Binary) -> Executable:
        return _load(binary, self.program, self.place)

    def lack(self, values: Values) -> str:
        """Names the variant that a call needs and did not find."""
        program = self.program
        words = [f"{tensor.name}: {tensor.dtype}" for tensor in program.tensors if tensor.role != "scratch"]
        words += [f"{name}={value}" for name, value in program.constants]
        words += [f"{name}={values[name]}" for name in program.sizes if name in values]
        return f"there is no binary of {program.name}({', '.join(words)}) for {self.destination}: {self.holding}"

    @property
    def evidence(self) -> Evidence:
        return self._best(self.binaries, {}).evidence

    def prepare(self, geometries: Sequence[Geometry], sizes: Values) -> Runner:
        return self._best(self.ranked(geometries, sizes), sizes).prepare(geometries, sizes)

    def _best(self, binaries: Sequence[Binary], values: Values) -> Executable:
        if not binaries:
            raise ToolchainError(self.lack(values), "add it to the wheel")
        return self.load(binaries[0])


def shipment_of(spec: Spec) -> Shipment:
    """A kernel's binaries lie beside its file. Those of the library's lie beside a module of the wheel that uses it."""
    function, problems = spec.source.function, []
    folder = Path(spec.location.path).with_suffix(manifest.FOLDER_SUFFIX)
    own: Sequence[ShippedKernel] = ()
    if os.path.isdir(folder):
        try:
            own = [one for one in _kernels_in(folder) if one.name == function.__qualname__]
        except LaunchError as error:
            problems.append(f"{error.diagnostic.message}; {error.diagnostic.help}")
    namesakes = [(folder, one) for one in own] or _hosted(function.__module__, function.__qualname__)
    digest = fingerprint(spec) if namesakes else ""
    binaries = tuple(binary for _, one in namesakes if one.fingerprint == digest for binary in one.binaries)
    if namesakes and not binaries:
        where = namesakes[0][0]
        problems.append(f"the binaries in {where} are stale: {spec.name} is not the spec that they were built from")
    return Shipment(binaries, "; ".join(problems))


def _hosted(module: str, name: str) -> list[tuple[Path, ShippedKernel]]:
    found = []
    for importer in list(sys.modules):
        if folder := _folder_of(importer):
            try:
                found += [(folder, one) for one in _kernels_in(folder) if (one.module, one.name) == (module, name)]
            except LaunchError:
                continue  # That wheel's own kernels report it.
    return found


@functools.cache
def _folder_of(module: str) -> Path | None:
    if module.partition(".")[0] in sys.stdlib_module_names:
        return None
    # A plain getattr would make a lazy module import itself.
    file = inspect.getattr_static(sys.modules.get(module), "__file__", None)
    folder = os.path.splitext(file)[0] + manifest.FOLDER_SUFFIX if isinstance(file, str) else ""
    return Path(folder) if os.path.isdir(folder) else None


def _kernels_in(folder: Path) -> tuple[ShippedKernel, ...]:
    try:
        status = (folder / manifest.NAME).stat()
    except OSError:
        return manifest.read(folder)
    return _read(folder, (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.cache
def _read(folder: Path, version: object) -> tuple[ShippedKernel, ...]:
    return manifest.read(folder)


@functools.cache
def _load(binary: Binary, program: ir.Program, place: Place) -> Executable:
    image, chosen = binary.read(), backend(binary.target)
    if isinstance(binary.plan, HostPlan):
        return cast("CppBackend", chosen).load_binary(binary.plan, image, place)
    job = Job(program, binary.variant, local_profile(binary.target, place), Schedule())
    return cast("TritonBackend", chosen).load_source(image.decode(), binary.plan, job, place)


def _is_intel(arch: str) -> bool:
    return choose_profile("triton", arch).vendor == "intel"


def _is_ptx(binary: Binary) -> bool:
    return binary.arch.startswith("compute_")


def _runs(binary: Binary, arch: str | None) -> bool:
    if binary.target == "sycl" and arch and arch.startswith("sm_"):
        return False  # NVIDIA's driver takes no SPIR-V.
    if binary.arch.endswith(manifest.MATRIX_ENGINES):
        from portkit.backends.sycl.device import open_device

        return open_device().has_matrix_engines(binary.arch.removesuffix(manifest.MATRIX_ENGINES))
    if binary.target == "sycl":
        return True  # The driver finishes SPIR-V for its own chip.
    if arch is None:
        return binary.target == "triton"  # Its interpreter takes any source.
    if _is_intel(arch):
        return _is_intel(binary.arch)
    if not arch.startswith("sm_"):
        return binary.arch.partition(":")[0] == arch
    if not binary.arch.startswith(("sm_", "compute_")):
        return False
    built, found = (int(re.sub(r"\D", "", name)) for name in (binary.arch, arch))
    return built <= found if _is_ptx(binary) else built == found
