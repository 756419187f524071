"""Checks the binaries of an installed wheel. Each is run by itself, and nothing is ever compiled in its place."""

import contextlib
import itertools
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from portkit.backends.protocol import Job, backend
from portkit.checking.case_check import CaseCheck
from portkit.checking.plan import Plan, modest_trials, shipped_flavours, usual_dtypes
from portkit.checking.sizing import Sizer
from portkit.checking.subjects import TargetSubject, gpu_place
from portkit.checking.trials import Flavour, Group, Trial
from portkit.ir.dtypes import DType
from portkit.loading.installed import installed_kernels
from portkit.profiles import Profile, choose_profile
from portkit.runtime.arrays import HOST
from portkit.runtime.kernel import Kernel
from portkit.runtime.wheels.manifest import Binary
from portkit.runtime.wheels.store import Shipment, shipment_of
from portkit.support.errors import InputError, LaunchError, PortkitError, ToolchainError
from portkit.support.evidence import Evidence

# Times the usual budget of a trial, for a binary that takes only large sizes.
_ALLOWANCE = 64


def wheel_kernels(wheel: str) -> dict[str, Kernel]:
    """Of a distribution's name, or of a wheel's file, which must be the one that is installed."""
    if not wheel.endswith(".whl"):
        return installed_kernels(wheel)
    name = Path(wheel).name.partition("-")[0]
    try:
        with zipfile.ZipFile(wheel) as archive:
            installed = metadata.distribution(name)
            for member in archive.namelist():
                if not member.partition("/")[0].endswith((".dist-info", ".data")) and not member.endswith("/"):
                    copy = Path(str(installed.locate_file(member)))
                    if not copy.is_file() or copy.read_bytes() != archive.read(member):
                        message = f"the installed {name} differs from {wheel} in {member}"
                        raise InputError(message, f"run `pip install --force-reinstall --no-deps {wheel}`")
    except metadata.PackageNotFoundError:
        raise InputError(f"{name} is not installed", f"run `pip install {wheel}`") from None
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {wheel}: {error}") from None
    return installed_kernels(name)


def shipped_dtypes(plan: Plan) -> list[DType]:
    """Those that lead to the programs of the kernel's binaries."""
    wanted = {binary.dtypes for binary in shipment_of(plan.kernel.spec).binaries}
    found: dict[tuple[DType, ...], DType] = {}
    for dtype in dict.fromkeys(
        [*usual_dtypes(plan, 0), *(one for dtypes in sorted(wanted, key=str) for one in dtypes)]
    ):
        with contextlib.suppress(PortkitError):
            found.setdefault(_signature(plan, Flavour(dtype))[0], dtype)
    return [dtype for dtypes, dtype in found.items() if dtypes in wanted]


def sound_binaries(kernel: Kernel, target: str, profile: Profile) -> list[Binary]:
    """Raises LaunchError if they are stale or damaged, or if the kernel that was imported is not the wheel's."""
    shipment = shipment_of(kernel.spec)
    if shipment.problem or not shipment.binaries:
        raise LaunchError(shipment.problem or f"it was imported from {kernel.spec.location.path}, outside the wheel")
    binaries = [one for one in shipment.binaries if (one.target, one.profile) == (target, profile.name)]
    for binary in binaries:
        binary.read()
    return binaries


@dataclass(frozen=True, kw_only=True)
class _BinaryGroup(Group):
    binary: Binary


@dataclass(frozen=True)
class _BinaryJob(Job):
    binary: Binary


def binary_plan(plan: Plan, binaries: Sequence[Binary], dtypes: Sequence[DType] = ()) -> Plan:
    """Each binary gets those of the plan's trials that it takes. `dtypes` are those that the user has chosen."""
    groups: list[Group] = []
    idle = 0
    for number, binary in enumerate(binaries, 1):
        own = [
            _BinaryGroup(f"binary{number}", flavour, trials, binary=binary)
            for flavour in _flavours_for(binary, binaries, plan, dtypes)
            if (trials := _trials_for(binary, plan, flavour))
        ]
        groups += own
        idle += not own
    notes = [f"no trial fits {idle} of its {len(binaries)} binaries; --shape, --dtype and --set can choose one"]
    return replace(plan, groups=groups, notes=notes if idle else [] if groups else ["the wheel has no binary of it"])


def _flavours_for(binary: Binary, binaries: Sequence[Binary], plan: Plan, wanted: Sequence[DType]) -> list[Flavour]:
    """Those that lead to its program: the plan's, or else one that is shipped or that the binary itself describes."""

    def fits(flavour: Flavour) -> bool:
        with contextlib.suppress(PortkitError):
            return _signature(plan, flavour) == (binary.dtypes, binary.constants)
        return False

    if planned := list(filter(fits, dict.fromkeys(group.flavour for group in plan.groups))):
        return planned
    tensors = zip(plan.kernel.spec.tensors, binary.dtypes, strict=True)
    dtypes = {tensor.name: dtype for tensor, dtype in tensors if tensor.dtype is None}
    shape = next((dict(one.shape) for one in binaries if one.shape and one.constants == binary.constants), {})
    described = (
        Flavour(dtype, (), case, dict(binary.constants), dtypes, shape)
        for case in range(len(plan.kernel.cases) or 1)
        for dtype in dict.fromkeys(binary.dtypes)
    )
    candidates = itertools.chain(shipped_flavours(plan).values(), described)
    return list(itertools.islice((one for one in candidates if (not wanted or one.dtype in wanted) and fits(one)), 1))


def _signature(plan: Plan, flavour: Flavour) -> tuple[tuple[DType, ...], object]:
    program = plan.recipe(flavour).flow.program
    return tuple(tensor.dtype for tensor in program.tensors if tensor.role != "scratch"), program.constants


def _trials_for(binary: Binary, plan: Plan, flavour: Flavour) -> tuple[Trial, ...]:
    def fits(trial: Trial) -> bool:
        sample = plan.sample(flavour, trial)
        return sample is not None and binary.takes(sample.geometries, sample.call.values)

    planned = dict.fromkeys(trial for group in plan.groups if group.flavour == flavour for trial in group.trials)
    return tuple(filter(fits, planned or modest_trials(plan, flavour))) or tuple(
        filter(fits, _smallest(binary, Sizer(plan.recipe(flavour), plan.pins)))
    )


def _smallest(binary: Binary, sizer: Sizer) -> Iterator[Trial]:
    least = {name: -(-max(known.low, 1) // known.divisor) * known.divisor for name, known in binary.variant.integers}
    for wanted in (least, dict(binary.shape)):
        sizes = sizer.exactly({name: size for name, size in wanted.items() if name in sizer.names})
        if sizes is not None and sizer.is_affordable(dict(sizes), _ALLOWANCE):
            yield Trial(sizes)


class BinaryCheck(CaseCheck):
    def job(self, group: Group, extra: Sequence[Trial] = ()) -> Job:
        assert isinstance(group, _BinaryGroup)
        program = self._plan.recipe(group.flavour).flow.program
        return _BinaryJob(program, group.binary.variant, self._profile, group.schedule, group.binary)


class BinarySubject(TargetSubject):
    def open(self, profile: Profile | None) -> Profile:
        assert profile
        self._place = gpu_place(self._target)
        try:
            arch = backend(self._target).detect_arch(self._place)
        except (ToolchainError, ImportError):
            arch = None
        self._can_run = self._target == "sycl" or bool(arch and choose_profile(self._target, arch).arch == profile.arch)
        if self._target == "triton" and not self._can_run:
            self._place, self._can_run = HOST, True
        return profile

    def load(self, job: Job) -> Evidence:
        assert isinstance(job, _BinaryJob)
        # Later GPUs take PTX too.
        if not (self._can_run or job.binary.arch.startswith("compute_")):
            return Evidence.COMPILED
        self._executable = Shipment((replace(job.binary, schedule={}),)).executable(
            job.program, self._target, self._place
        )
        try:
            return self._executable.evidence
        except ToolchainError:
            # Triton is shipped as source, so without Triton nothing speaks for it.
            if self._target == "triton":
                raise
            return Evidence.COMPILED
